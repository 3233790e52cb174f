"""What is timed for each family: a trained model, and inputs of the usual size and of ten times that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, DataCollatorForTokenClassification, DataCollatorWithPadding

import hf_seq


@dataclass
class Work:
    inputs: list[Any]  # For the pipeline.
    examples: list[dict]  # The same, tokenised and labelled.
    collate: Callable


def joined(values: list, scale: int, gap: Any = " ") -> list:
    groups = [values[first : first + scale] for first in range(0, len(values) - scale + 1, scale)]
    return [gap.join(own) if gap else [item for part in own for item in part] for own in groups]


def listed(examples: Any) -> list[dict]:
    return [examples[index] for index in range(len(examples))]


def utterances(pipeline: Any, data: Path, scale: int) -> Work:
    rows = hf_seq.load_slots(data / "atis", "test")[:]
    words, tags = (joined(rows[name], scale, None) for name in ("words", "tags"))
    table = Dataset.from_dict({"words": words, "tags": tags, "intent": rows["intent"][: len(words)]})
    examples = listed(hf_seq.SlotExamples(table, pipeline.tokenizer, pipeline.model.config))
    return Work(list(map(" ".join, words)), examples, DataCollatorForTokenClassification(pipeline.tokenizer))


def cities(pipeline: Any, data: Path, scale: int) -> Work:
    count, size = max(4, 128 // scale**2), 50 * scale
    points = np.random.default_rng(0).random((count, size, 2)).tolist()
    tours = pipeline(points)
    examples = [{"points": own, "labels": tour["indices"]} for own, tour in zip(points, tours, strict=True)]
    return Work([{"points": own} for own in points], examples, hf_seq.DataCollatorForPointing())


def reviews(pipeline: Any, data: Path, scale: int) -> Work:
    rows = hf_seq.load_texts(data / "yelp10k", "test")[:160]
    texts = joined([" ".join(text.split()) for text in rows["text"]], scale)
    table = Dataset.from_dict({"text": texts, "label": rows["label"][: len(texts)]})
    examples = listed(hf_seq.ClassExamples(table, pipeline.tokenizer, pipeline.model.config))
    return Work(texts, examples, DataCollatorWithPadding(pipeline.tokenizer))


def captions(pipeline: Any, data: Path, scale: int) -> Work:
    rows = hf_seq.load_pairs(data / "multi30k/test_2017_flickr", source_lang="en", target_lang="de")[:80]
    table = Dataset.from_dict({name: joined(rows[name], scale) for name in ("en", "de")})
    examples = listed(hf_seq.PairExamples(table, pipeline.tokenizer, max_pieces=1000))
    return Work(table["en"][:], examples, DataCollatorForSeq2Seq(pipeline.tokenizer, pipeline.model))


@dataclass
class Family:
    run: str  # Its name under runs/speed.
    training: str  # The arguments of `hf-seq train`.
    work: Callable[[Any, Path, int], Work]
    bundled: str | None = None  # A model to time in place of the trained one.
    options: dict[str, Any] = field(default_factory=dict)  # The pipeline's.

    @property
    def folder(self) -> str:
        return f"runs/speed/{self.run}"


RECIPES = "--recipe training/recipes"
FAMILIES = {
    "tagger": Family("atis", f"slots {RECIPES}/atis.yaml --train DATA/atis", utterances),
    "pointer": Family("sort", "sort", cities, "bundled:tsp", {"polish": False, "num_beams": 1}),
    "classifier": Family("yelp", f"classify {RECIPES}/yelp.yaml --train DATA/yelp10k", reviews),
    "translator": Family(
        "multi30k",
        f"translate {RECIPES}/multi30k.yaml --train DATA/multi30k --test DATA/multi30k/test_2016_flickr",
        captions,
    ),
}
