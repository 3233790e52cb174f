"""A whole `hf-seq train`, less its imports, against its forward, backward and optimizer time. It has all the cores."""

import gc
import importlib
import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from families import FAMILIES, Family
from timing import peak_megabytes

from hf_seq.cli import main
from hf_seq.trainer import TaskTrainer

OTHER_RUNS = [replace(FAMILIES["pointer"], run=task, training=task) for task in ("hull", "tsp")]
LATE_IMPORTS = ("train", "tasks.class_scores", "tasks.slot_scores", "tasks.pointing_scores", "tasks.tour_methods")


def trained(family: Family, data: Path) -> dict[str, float]:
    """The figures of the family's run, which is made once."""
    record = Path("runs/speed", f"{family.run}.json")
    if not record.exists():
        record.parent.mkdir(parents=True, exist_ok=True)
        flags = [part.replace("DATA", str(data)) for part in family.training.split()]
        flags += ["--seed", "1", "--output_dir", family.folder, "--overwrite_output_dir"]
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in ("OMP_NUM_THREADS", "TOKENIZERS_PARALLELISM")
        }
        subprocess.run([sys.executable, __file__, record, *flags], env=env, stdout=sys.stderr, check=True)
    return json.loads(record.read_text())


def time_whole_runs(arguments: Namespace) -> None:
    print("| Run | Whole, s | Forward, backward and optimizer, s | Ratio | Peak, MB |\n|---|---|---|---|---|")
    for family in [*FAMILIES.values(), *OTHER_RUNS]:
        whole, steps, peak = trained(family, arguments.data).values()
        print(f"| `{family.run}` | {whole:.0f} | {steps:.0f} | {whole / steps:.2f} | {peak:,.0f} |", flush=True)


def measure(flags: list[str]) -> dict[str, float]:
    from accelerate.optimizer import AcceleratedOptimizer

    for name in LATE_IMPORTS:
        importlib.import_module(f"hf_seq.{name}")
    gc.freeze()  # As the command does.
    spent = [0.0]

    def timed(method):
        def call(*arguments, **options):
            start = time.perf_counter()
            result = method(*arguments, **options)
            spent[0] += time.perf_counter() - start
            return result

        return call

    TaskTrainer.training_step, TaskTrainer._clip_grad_norm, AcceleratedOptimizer.step = map(
        timed, (TaskTrainer.training_step, TaskTrainer._clip_grad_norm, AcceleratedOptimizer.step)
    )
    start = time.perf_counter()
    if status := main(["train", *flags]):
        sys.exit(status)
    return {"whole": time.perf_counter() - start, "steps": spent[0], "peak": peak_megabytes()}


if __name__ == "__main__":
    figures = measure(sys.argv[2:])
    Path(sys.argv[1]).write_text(json.dumps(figures))
