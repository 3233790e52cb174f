"""Checkpoints that a release saved still open whole and give the same outputs. Add folders; never write one again."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from hf_seq.checkpoints import load_checkpoint
from hf_seq.tasks import TASKS

FOLDER = Path(__file__).parent / "checkpoints"


@torch.no_grad()
def outputs_of(model, tokenizer, given):
    inputs = tokenizer(given, padding=True, return_tensors="pt") if tokenizer else {"points": torch.tensor(given)}
    outputs = {name: own.clamp(min=-1e4) for name, own in model(**inputs).items() if name.endswith("logits")}
    if hasattr(model, "generate"):
        outputs["generated"] = model.generate(**inputs, num_beams=2)
    return outputs | {name: inputs[name] for name in inputs if name == "input_ids"}


@pytest.mark.parametrize("folder", sorted(FOLDER.glob("*")), ids=lambda path: path.name)
def test_a_saved_checkpoint_opens_whole(folder, backend):
    expected, (_, pipeline) = (
        json.loads((folder / "expected.json").read_text("utf-8")),
        load_checkpoint(str(folder), "cpu"),
    )
    saved, loaded = load_file(folder / "model.safetensors"), pipeline.model.state_dict()
    assert_close({name: loaded[name] for name in saved}, saved, atol=0, rtol=0)
    found = outputs_of(pipeline.model, pipeline.tokenizer, expected["inputs"])
    assert_close(found, {name: torch.tensor(own) for name, own in expected["outputs"].items()}, atol=2e-4, rtol=1e-4)


def test_every_family_has_one():
    saved = {json.loads(path.read_text("utf-8"))["model_type"] for path in FOLDER.glob("*/config.json")}
    assert saved == {task.config_class.model_type for task in TASKS.values()}
