import json
import logging
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from tokenizers import Tokenizer

from hf_seq import RnnTaggerForTokenClassification, export, generate_flights
from hf_seq.cli import main
from tests.support.families import CASES

TEXTS = [" ".join(words) for words in generate_flights(7, seed=3)["words"]]
BATCHES = [TEXTS, ["Taipei"], [""], ["", "Zürich 飞往 qqq,x", " ".join(TEXTS * 6)]]


def create_session(path):
    """Use ONNX Runtime where it is installed, and onnx's reference evaluator otherwise."""
    if find_spec("onnxruntime") is None:
        return ReferenceEvaluator(str(path))
    from onnxruntime import InferenceSession

    return InferenceSession(path)


def assert_graph_matches_model(model, tokenizer, directory):
    graph_path = directory / "model.onnx"
    onnx.checker.check_model(graph_path, full_check=True)
    output_names = [output.name for output in onnx.load(graph_path).graph.output]
    session = create_session(graph_path)
    exported_tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    for texts in BATCHES:
        encodings = exported_tokenizer.encode_batch(texts)
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in encodings]),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
        }
        actual = dict(zip(output_names, session.run(None, inputs), strict=True))
        with torch.no_grad():
            output = model(**tokenizer(texts, padding=True, return_tensors="pt"))
        expected = {"logits": output.logits, "tags": output.logits.argmax(-1)}
        if model.config.intents:
            expected |= {"intent_logits": output.intent_logits, "intent": output.intent_logits.argmax(-1)}
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(actual[name], value, atol=2e-3, rtol=1e-4, err_msg=name)


# An export takes seconds, so each cell is exported once.
@pytest.mark.parametrize("name", ["lstm-crf", "gru-stacked", "elman-trigrams", "jordan-one-way"])
def test_export_is_quiet_and_matches_torch_at_other_sizes(name, tmp_path, capfd, caplog, recwarn):
    case = CASES[name]()
    case.save(tmp_path / "model")
    capfd.readouterr()
    assert main(["export", str(tmp_path / "model"), "--onnx", str(tmp_path / "onnx")]) == 0
    output = capfd.readouterr()
    assert output.out == ""
    assert [line for line in output.err.splitlines() if "Wrote the graph" not in line] == []
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert list(recwarn) == []

    assert_graph_matches_model(case.model, case.tokenizer, tmp_path / "onnx")
    assert capfd.readouterr().err == ""  # ONNX Runtime has no warnings either.
    assert json.loads((tmp_path / "onnx/config.json").read_text())["intents"] == case.model.config.intents
    for path in (tmp_path / "onnx").iterdir():
        for local_text in (tmp_path, Path(export.__file__).parent, Path(torch.__file__).parent, "stack_trace"):
            assert str(local_text).encode() not in path.read_bytes(), path.name


def test_export_of_half_precision_feedforward_tagger_omits_stale_intents(run, tmp_path):
    case = CASES["feedforward"]()
    batch = case.collate(case.examples)
    case.model.train()(batch["input_ids"], labels=batch["labels"]).loss.backward()
    case.model.bfloat16()
    case.save(tmp_path / "model")
    run("export", tmp_path / "model", "--onnx", tmp_path / "onnx")
    assert json.loads((tmp_path / "onnx/config.json").read_text())["intents"] == []
    model = RnnTaggerForTokenClassification.from_pretrained(tmp_path / "model").float()
    assert_graph_matches_model(model, case.tokenizer, tmp_path / "onnx")


def test_export_rejects_other_families_and_existing_files(refusal, tmp_path):
    CASES["feedforward"]().save(tmp_path)
    assert "only slot taggers" in refusal("export", "bundled:hull", "--onnx", tmp_path / "onnx")
    assert "new or empty directory" in refusal("export", tmp_path, "--onnx", tmp_path)


@pytest.mark.parametrize("package", ["onnx", "onnxscript"])
def test_missing_package_error_names_the_extra(package, refusal, tmp_path, monkeypatch):
    CASES["feedforward"]().save(tmp_path)
    monkeypatch.setattr(export, "find_spec", lambda name: None if name == package else find_spec(name))
    message = refusal("export", tmp_path, "--onnx", tmp_path / "onnx")
    assert f"requires {package}." in message
    assert "hf-seq[onnx]" in message
