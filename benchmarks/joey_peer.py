"""Runs JoeyNMT's LSTM translator, in its own environment, for `translation_speed.py`, which sends the batches.

It has one layer on each side, so less to do than ours. Its weights are untrained, so each search is made to take as
many steps as the batch's references have pieces on average: the least that a trained model could need.
"""

from functools import partial
from types import SimpleNamespace

import torch
from joeynmt.batch import Batch
from joeynmt.model import build_model
from joeynmt.search import search
from joeynmt.vocabulary import Vocabulary
from timing import fastest, read_job, serve

job = read_job()
PAD, START, END, SPECIALS = 1, 2, 3, ["unk", "pad", "bos", "eos"]
names = {f"{name}_token": f"<{name}>" for name in SPECIALS} | {f"{name}_id": at for at, name in enumerate(SPECIALS)}
marks = SimpleNamespace(**names, sep_token=None, sep_id=None, lang_tags=[])
vocabulary = Vocabulary([str(number) for number in range(job["vocab_size"] - len(SPECIALS))], marks)
side = {"type": "recurrent", "rnn_type": "lstm", "hidden_size": job["width"], "num_layers": 1, "dropout": 0.1}
side["embeddings"] = {"embedding_dim": job["width"]}
config = {"encoder": side | {"bidirectional": True}, "decoder": side | {"attention": "luong"}, "tied_embeddings": True}
model = build_model(config, vocabulary, vocabulary)
model.loss_function = ("crossentropy", 0.0)
optimizer = torch.optim.Adam(model.parameters())


def padded(rows: list[list[int]], first: list[int]) -> torch.Tensor:
    rows = [torch.tensor([*first, *(max(piece, len(SPECIALS)) for piece in row[:-1]), END]) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD)


def batch_of(pairs: list[dict], is_train: bool) -> Batch:
    sources = padded([pair["input_ids"] for pair in pairs], [])
    targets = padded([pair["labels"] for pair in pairs], [START]) if is_train else None
    order, cpu = torch.arange(len(pairs)), torch.device("cpu")
    batch = Batch(sources, (sources != PAD).sum(1), None, targets, None, order, cpu, PAD, END, is_train)
    batch.sort_by_src_length()
    return batch


def train() -> None:
    for batch in training:
        (model.train()(return_type="loss", **vars(batch))[0] / batch.ntokens).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def translate(size: int) -> None:
    for first in range(0, len(tested), size):
        pairs = tested[first : first + size]
        steps = round(sum(len(pair["labels"]) for pair in pairs) / len(pairs))
        search(model.eval(), batch_of(pairs, False), steps, 5, 1.0, min_output_length=steps)


training = [batch_of(pairs, True) for pairs in job["training"]]
tested = sorted(job["test"], key=lambda pair: len(pair["input_ids"]))
serve({"train": train, "translate": fastest([partial(translate, size) for size in (16, 64)])})
