"""A family through `forward`, `generate`, its pipeline, `Trainer` and the command line."""

import copy
import ctypes
import json
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from families import FAMILIES, Family, Work
from timing import Run, fastest, peak_megabytes, seconds_by_turns
from torch.utils.flop_counter import FlopCounterMode
from transformers import PrinterCallback, Trainer, TrainingArguments
from whole_runs import trained

from hf_seq.checkpoints import load_checkpoint
from hf_seq.models import backends
from hf_seq.models.linear import Multiplier

SINGLES, BATCH_SIZES, TRAINED_BATCHES = 8, (32, 128), 4
COMMAND_SECONDS = 4
BARE_IMPORT = "from transformers import AutoConfig, AutoTokenizer, Pipeline, PreTrainedModel, TokenizersBackend"
WITH_PEAK = (
    "import atexit, runpy, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr));"
    "runpy.run_module('hf_seq', run_name='__main__')"
)


@cache
def best_flop_rate() -> float:
    left, right = torch.randn(2, 1024, 1024)
    return 2 * 1024**3 / min(seconds_by_turns([partial(own, left) for own in (right.matmul, Multiplier(right))], 1))


def without_kernels(run: Run) -> Run:
    """The same model as a loop over time in torch, as on a GPU."""
    return patch.object(backends, "BACKEND", "reference")(run)


def count_flops(run: Run) -> int:
    """Of the matrix products in the plain loop. The counter cannot see into oneDNN."""
    unfused = (
        patch.multiple(torch.backends.mkldnn.m, is_available=lambda: False),
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
    )
    with unfused[0], unfused[1], FlopCounterMode(display=False) as counter:
        without_kernels(run)()
    return counter.get_total_flops()


def measure_peak(run: Run) -> float:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    run()
    return peak_megabytes()


def sorted_batches(work: Work, size: int, names: tuple[str, ...]) -> list[dict[str, Any]]:
    ordered = sorted(work.examples, key=lambda own: len(own.get("input_ids", own.get("points"))))
    batches = (work.collate(ordered[first : first + size]) for first in range(0, len(ordered), size))
    return [{name: batch[name] for name in names} for batch in batches]


def bare_runs(model: Any, work: Work, sizes: tuple[int, ...]) -> dict[str, Run]:
    """On inputs that are tokenised, sorted and padded beforehand, at the best of the batch sizes."""
    inputs, generates = (model.main_input_name, "attention_mask"), hasattr(model, "generate")
    calls = {"`forward`": (model, (*inputs, *["labels"] * generates))}
    calls |= {"`generate`": (model.generate, inputs)} if generates else {}

    @torch.inference_mode()
    def run(call: Callable, batches: list[dict[str, Any]]) -> None:
        for batch in batches:
            call(**batch)

    return {
        name: fastest([partial(run, call, sorted_batches(work, size, names)) for size in sizes])
        for name, (call, names) in calls.items()
    }


def stock_training(model: Any, work: Work, size: int, folder: str) -> tuple[Run, int]:
    examples = work.examples[: TRAINED_BATCHES * size]
    options = {"num_train_epochs": 1, "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    args = TrainingArguments(folder, per_device_train_batch_size=size, **options)
    trainer = Trainer(copy.deepcopy(model), args, work.collate, examples)
    trainer.remove_callback(PrinterCallback)
    return (lambda: trainer.train()), len(examples)


def run_process(*arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - start, done.stderr.decode()


def run_predict(family: Family, inputs: list[Any]) -> tuple[float, float]:
    """The seconds and the peak of a whole process."""
    flags = [f"--no_{name}" if value is False else f"--{name}={value}" for name, value in family.options.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".txt", encoding="utf-8") as file:
        print(*(own if isinstance(own, str) else json.dumps(own) for own in inputs), sep="\n", file=file, flush=True)
        seconds, status = run_process("-c", WITH_PEAK, "predict", family.bundled or family.folder, file.name, *flags)
    return seconds, peak_megabytes(status)


def load(family: Family, data: Path) -> Any:
    if not family.bundled:
        trained(family, data)
    return load_checkpoint(family.bundled or family.folder, "cpu", **family.options)[1]


def time_interfaces(family: Family, arguments: Namespace) -> None:
    pipeline = load(family, arguments.data)
    usual, large = (family.work(pipeline, arguments.data, scale) for scale in (1, 10))
    single = Work(usual.inputs[:SINGLES], usual.examples[:SINGLES], usual.collate)
    start_up = min(run_predict(family, usual.inputs[:1])[0] for _ in range(2))
    print(
        "| Input | Interface | ms an item | Peak, MB | Beside | Share of the product rate |\n|---|---|---|---|---|---|"
    )
    for case, work, sizes in [("One", single, (1,)), ("Batches", usual, BATCH_SIZES), ("Ten times", large, (4,))]:

        def report(name: str, seconds: float, peak: float, beside: str, flops: float, case: str = case) -> None:
            share = flops / seconds / best_flop_rate()
            print(f"| {case} | {name} | {1000 * seconds:,.2f} | {peak:,.0f} | {beside} | {share:.0%} |", flush=True)

        count, bare = len(work.inputs), bare_runs(pipeline.model, work, sizes)
        with tempfile.TemporaryDirectory() as folder:
            runs = {"`Trainer`": stock_training(pipeline.model, work, sizes[0], folder)}
            for name, (run, items) in (runs | {name: (run, count) for name, run in bare.items()}).items():
                own, plain = seconds_by_turns([run, without_kernels(run)], items, 2)
                flops = count_flops(run) / items
                report(name, own, measure_peak(run), f"{plain / own:.1f}x the torch loop's speed", flops)

        def piped(work: Work = work) -> object:
            return list(map(pipeline, work.inputs)) if work is single else pipeline(work.inputs)

        own, model = seconds_by_turns([piped, run], count, 3)
        report("Pipeline", own, measure_peak(piped), f"{own / model:.2f}x {name}'s time", flops)
        if work is not single:
            many = work.inputs * (1 + int(COMMAND_SECONDS / own / count))
            seconds, peak = run_predict(family, many)
            seconds = (seconds - start_up) / len(many)
            report("`hf-seq predict`", seconds, peak, f"{seconds / model:.2f}x {name}'s time", flops)
    print(f"\nThe best single-precision product runs at {best_flop_rate() / 1e9:.0f} GFLOP/s.")


def time_start(arguments: Namespace) -> None:
    """The best of three whole processes, each answering one input."""
    bare = min(run_process("-c", BARE_IMPORT)[0] for _ in range(3))
    print(f"| `hf-seq predict`, one input | Seconds | Over a bare import's {bare:.2f} | Peak, MB |\n|---|---|---|---|")
    for name, family in FAMILIES.items():
        inputs = family.work(load(family, arguments.data), arguments.data, 1).inputs[:1]
        seconds, peak = min(run_predict(family, inputs) for _ in range(3))
        print(f"| {name} | {seconds:.2f} | {seconds - bare:+.2f} | {peak:,.0f} |", flush=True)
