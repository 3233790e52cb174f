"""Models follow their device. The CUDA tests are skipped without a GPU."""

import copy
import math
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from hf_seq.models import backends, pointer_search
from tests.support.families import CASES

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="No GPU.")
WAITING = "_local_scalar_dense item is_nonzero nonzero masked_select bincount _unique2 equal lift_fresh".split()


@pytest.fixture(params=CASES)
def subject(request):
    return CASES[request.param]()


class Waits(TorchDispatchMode):
    """Counts the operations for which a host must wait for its GPU, or copy to it."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        by_mask = "index" in operation.__name__ and any(
            getattr(own, "dtype", None) == torch.bool for part in arguments if isinstance(part, list) for own in part
        )
        self.count += by_mask or operation.__name__.partition(".")[0] in WAITING
        return operation(*arguments, **(options or {}))


def count_waits(work):
    work()
    with Waits() as waits:
        work()
    return waits.count


def batch_of_length(subject, length):
    """The first example, drawn out."""
    example, config = dict(subject.examples[0]), subject.model.config
    if "points" in example:
        labels = list(range(length - length % 3))
        return subject.collate([{"points": torch.rand(len(labels), config.input_size), "labels": labels}])
    is_per_token = config.model_type != "nse"
    for name in ["input_ids", *["labels"] * is_per_token]:
        example[name] = example[name][:1] * length + example[name][-1:] * (2 - is_per_token)
    return subject.collate([example])


def test_the_counter_sees_a_wait_in_a_loop():
    assert count_waits(lambda: [own.item() for own in torch.zeros(5)]) == 5


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("seq2seq")])
def test_time_loops_do_not_wait_for_the_device(name, monkeypatch):
    subject, counts = CASES[name](), []
    monkeypatch.setattr(backends, "BACKEND", "reference")
    monkeypatch.setattr(pointer_search, "CPU_STEPS_PER_SYNC", pointer_search.STEPS_PER_SYNC)
    for length in (6, 30):
        batch = batch_of_length(subject, length)

        def work(batch=batch):
            subject.model(**batch).loss.backward()
            if "points" in batch:
                subject.model.generate(batch["points"], num_beams=2)

        counts.append(count_waits(work))
    # A search whose answers may end early asks now and then.
    steps = pointer_search.max_steps(subject.model.config.structure, 30) if subject.tokenizer is None else 0
    assert counts[1] <= counts[0] + steps // pointer_search.STEPS_PER_SYNC


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.names.add(operation.name().removeprefix("aten::"))
        return operation(*arguments, **(options or {}))


@pytest.fixture(scope="module")
def operators_without_mps():
    """The operators that torch's dispatch table lists for the CPU and for CUDA, but not for MPS."""
    table_path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {entry["func"].partition("(")[0]: entry for entry in yaml.load(table_path.read_bytes(), yaml.CSafeLoader)}
    names = set()
    for name, entry in entries.items():
        dispatch_keys = str(
            [*entry.get("dispatch", ()), *entries.get(entry.get("structured_delegate"), {}).get("dispatch", ())]
        )
        if (
            "CPU" in dispatch_keys
            and "CUDA" in dispatch_keys
            and "MPS" not in dispatch_keys
            and "Composite" not in dispatch_keys
        ):
            names.add(name)
    assert names
    return names


def test_training_uses_only_operators_that_mps_has(subject, operators_without_mps, monkeypatch):
    monkeypatch.setattr(backends, "BACKEND", "reference")
    batch = subject.collate(subject.examples)
    with OperatorRecorder() as recorder:
        subject.model.train()(**batch).loss.backward()
        subject.model.eval()(**batch)
    assert not recorder.names & operators_without_mps


@needs_cuda
def test_a_gpu_gives_what_the_cpu_gives(subject, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    found = []
    for device in ("cpu", "cuda"):
        model = copy.deepcopy(subject.model).to(device).train()
        batch = {name: own.to(device) for name, own in subject.collate(subject.examples).items()}
        loss = model(**batch).loss
        loss.backward()
        inputs = {name: batch[name] for name in (model.main_input_name, "attention_mask")}
        with torch.no_grad():
            logits = model.eval()(**inputs).logits
        written = [model.generate(**inputs, num_beams=2)] if hasattr(model, "generate") else []
        assert {own.device.type for own in (loss, logits, *written)} == {device}
        found.append([loss, logits, *written, *(own.grad for own in model.parameters())])
    assert_close(*found, atol=1e-3, rtol=1e-3, check_device=False)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_nearly_the_same_loss(subject, device, dtype, backend):
    model = subject.model.to(device).train()
    batch = {name: own.to(device) for name, own in subject.collate(subject.examples).items()}
    expected = model(**batch).loss.item()
    with torch.autocast(device, dtype):
        loss = model(**batch).loss
        if hasattr(model, "generate"):
            assert len(model.generate(batch[model.main_input_name], attention_mask=batch["attention_mask"])) == 8
    loss.backward()
    assert math.isclose(loss.item(), expected, rel_tol=0.03)
    assert all(own.grad.isfinite().all() for own in model.parameters())


@needs_cuda
@pytest.mark.parametrize("task", ["slots", "classify", "translate", "hull", "tsp --policy_starts 4"])
@pytest.mark.parametrize("precision", ["--bf16", "--fp16"])
def test_the_command_trains_on_a_gpu(run, tmp_path, task, precision):
    [scores] = run("train", *task.split(), precision, "--max_steps", 20, "--output_dir", tmp_path)
    assert scores and torch.cuda.get_device_name() in (tmp_path / "results.json").read_text("utf-8")
