"""Trained IWSLT14 translators beside JoeyNMT's LSTM of equal width and vocabulary, on the same sentences."""

import copy
from argparse import Namespace
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from timing import Run, peer, seconds_by_turns

import hf_seq
from hf_seq.checkpoints import load_checkpoint
from hf_seq.data.epochs import Epochs
from hf_seq.muon import Muon
from hf_seq.tasks.translate import collate_pairs

BATCH_SIZE, TRAINED_BATCHES, TRANSLATED = 128, 4, 300


def training(model: Any, batches: list[list[dict]], dtype: torch.dtype) -> Run:
    """Whole steps, as `hf-seq train` takes them."""
    model = copy.deepcopy(model).train()
    optimizer = Muon(model.parameters(), dtype, lr=1e-4)

    def train() -> None:
        for pairs in batches:
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = model(**collate_pairs(pairs, model.config.pad_token_id)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return train


def time_peers(arguments: Namespace) -> None:
    if not arguments.translators:
        print("Name the models with --translators.")
        return
    pipelines = [load_checkpoint(name, "cpu")[1] for name in arguments.translators]
    test = hf_seq.load_pairs(arguments.data / "iwslt14_de_en/test", source_lang="en", target_lang="de")
    examples, config = hf_seq.PairExamples(test, pipelines[0].tokenizer), pipelines[0].model.config
    batches = [Epochs(examples, BATCH_SIZE, 0, even=True)[at] for at in range(TRAINED_BATCHES)]
    job = {"vocab_size": config.vocab_size, "width": config.hidden_size, "training": batches}
    job["test"] = [examples[at] for at in range(TRANSLATED)]
    print("| | Training, target tokens/s | The same in mixed bfloat16 | Beam 5, sentences/s |\n|---|---|---|---|")
    tokens, texts = sum(len(pair["labels"]) for pairs in batches for pair in pairs), test["en"][:TRANSLATED]
    trainings = [training(own.model, batches, dtype) for own in pipelines for dtype in (torch.float32, torch.bfloat16)]
    with peer(arguments.joey_python, "joey_peer.py", job) if arguments.joey_python else nullcontext({}) as joey:
        trained = seconds_by_turns([*trainings, joey["train"]] if joey else trainings, tokens, 3)
        translations = [partial(own, texts) for own in pipelines]
        translated = seconds_by_turns([*translations, joey["translate"]] if joey else translations, TRANSLATED, 3)
    if joey:
        print(f"| JoeyNMT | {1 / trained[-1]:,.0f} | | {1 / translated[-1]:,.0f} |")
    for at, translate in enumerate(pipelines):
        times = [(trained[2 * at], trained[-1]), (trained[2 * at + 1], trained[-1]), (translated[at], translated[-1])]
        cells = (f"{1 / own:,.0f}" + f" ({other / own:.1f}x)" * bool(joey) for own, other in times)
        print(f"| `{translate.model.config.form}` | {' | '.join(cells)} |", flush=True)
