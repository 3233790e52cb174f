"""The tagger beside Flair's BiLSTM-CRF of equal width and a BERT-base pipeline; and its cells beside each other."""

import sys
from argparse import Namespace
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from families import FAMILIES
from interfaces import load, sorted_batches
from timing import Run, peer, predictor_runs, seconds_by_turns
from transformers import pipeline

import hf_seq
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from hf_seq.data.tags import find_spans

OURS, BERT = "`slot-filling` pipeline", "BERT-base pipeline"
BERT_TEXTS = 100
FLAIR_EXAMPLES = 2000
LONG_WORDS = 2000
CELLS = ("lstm", "feedforward", "elman", "jordan")
TAGGER = FAMILIES["tagger"]


def stock_runs(model: str, texts: list[str], long_text: str | None) -> dict[str, Run]:
    stock = pipeline("token-classification", model=model, aggregation_strategy="simple", device="cpu")
    return predictor_runs(stock, lambda batch, size: stock(batch, batch_size=size), texts, long_text)


def flair_job(data: Path, fill: Any, texts: list[str], long_text: str) -> dict[str, Any]:
    config = fill.model.config
    examples = hf_seq.load_slots(data).shuffle(seed=0)[:FLAIR_EXAMPLES]
    return {
        "examples": list(zip(examples["words"], map(find_spans, examples["tags"]), strict=True)),
        "texts": texts,
        "long_text": long_text,
        "words": list(fill.tokenizer.get_vocab()),
        "tags": config.tags,
        **{name: getattr(config, name) for name in ("hidden_size", "embedding_size", "num_hidden_layers")},
    }


def time_peers(arguments: Namespace) -> None:
    fill = load(TAGGER, arguments.data)
    texts = TAGGER.work(fill, arguments.data, 1).inputs
    long_text = " ".join(" ".join(texts).split()[:LONG_WORDS])
    rivals = {
        OURS: {"one": lambda: list(map(fill, texts)), "batch": partial(fill, texts), "long": partial(fill, long_text)},
        "Stock `token-classification` pipeline": stock_runs(TAGGER.folder, texts, long_text),
    }
    with ExitStack() as stack:
        if arguments.flair_python:
            job = flair_job(arguments.data / "atis", fill, texts, long_text)
            rivals["Flair BiLSTM-CRF"] = stack.enter_context(peer(arguments.flair_python, "flair_peer.py", job))
        if arguments.bert:
            rivals[BERT] = stock_runs(arguments.bert, texts[:BERT_TEXTS], None)
        rows = {name: {} for name in rivals}
        for case in rivals[OURS]:
            names = [name for name in rivals if case in rivals[name]]
            for name, seconds in zip(names, seconds_by_turns([rivals[own][case] for own in names], 1), strict=True):
                rows[name][case] = seconds / (1 if case == "long" else BERT_TEXTS if name == BERT else len(texts))

    own = rows[OURS]
    print(f"| | One utterance, ms | Batched, utterances/s | {LONG_WORDS:,} words, ms |\n|---|---|---|---|")
    for name, row in rows.items():
        figures = {"one": f"{1000 * row['one']:,.2f}", "batch": f"{1 / row['batch']:,.0f}"}
        if "long" in row:
            figures["long"] = f"{1000 * row['long']:,.0f}"
        cells = [text + (f" ({row[key] / own[key]:,.1f}x)" if row is not own else "") for key, text in figures.items()]
        print("|", " | ".join([name, *cells, ""][:4]), "|")


def time_cells(arguments: Namespace) -> None:
    """Each cell is first trained on ATIS for three epochs."""
    fills = []
    for cell in CELLS:
        flags = (
            f"--cell {cell} --num_train_epochs 3 --adversarial_step 0 --eval_steps 0.5 --output_dir runs/speed/{cell}"
        )
        with redirect_stdout(sys.stderr):
            main(["train", "slots", "--train", str(arguments.data / "atis"), *flags.split()])
        fills.append(load_checkpoint(f"runs/speed/{cell}", "cpu")[1])
    usual, large = (TAGGER.work(fills[0], arguments.data, scale) for scale in (1, 100))
    batches, texts = sorted_batches(usual, 32, ("input_ids", "labels", "intent_ids")), usual.inputs
    cases = {
        "Forward and backward, batches": lambda fill: [fill.model.train()(**own).loss.backward() for own in batches],
        "Pipeline, one at a time": lambda fill: list(map(fill, texts)),
        "Pipeline, a list": lambda fill: fill(texts),
        "Pipeline, 100 joined": lambda fill: fill(large.inputs),
    }
    print(f"| Microseconds an utterance | {' | '.join(f'`{cell}`' for cell in CELLS)} |\n|---|{'---|' * len(CELLS)}")
    for name, case in cases.items():
        times = seconds_by_turns([partial(case, fill) for fill in fills], len(texts))
        print(f"| {name} | {' | '.join(f'{1e6 * own:.0f}' for own in times)} |", flush=True)
