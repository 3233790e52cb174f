"""Timing shared by the benchmarks and by the peers, which run in other environments."""

import gc
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

REPEATS = 5
BATCH_SIZES = (16, 32, 64)
REPLY = "reply:"  # The peers print other things too.
Run = Callable[[], object]


def seconds_by_turns(runs: Sequence[Run], items: int, repeats: int = REPEATS) -> list[float]:
    """Each one's median for an item, after a warm-up. They take turns, so that a slow spell hits them alike."""
    rounds = []
    for _ in range(1 + repeats):
        marks = [time.perf_counter()]
        for run in runs:
            run()
            marks.append(time.perf_counter())
        rounds.append([end - start for start, end in pairwise(marks)])
    return [statistics.median(times) / items for times in zip(*rounds[1:], strict=True)]


def fastest(runs: Sequence[Run]) -> Run:
    times = seconds_by_turns(runs, 1, 1) if len(runs) > 1 else [0]
    return runs[times.index(min(times))]


def against(own: float, other: float) -> str:
    return f"{1 / own:,.0f} against {1 / other:,.0f} ({other / own:.1f}x)"


def peak_megabytes(status: str | None = None, field: str = "VmHWM") -> float:
    """From a process's status in /proc, by default this one's."""
    return int(re.search(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[1]) / 1024


@contextmanager
def peer(python: str, script: str, job: Any) -> Iterator[dict[str, Run]]:
    """The runs that `script` serves, by name, so that they can take turns with ours."""
    command, pipes = [python, Path(__file__).with_name(script)], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def ask(message: Any) -> Any:
            print(json.dumps(message), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith(REPLY):
                    return json.loads(line.removeprefix(REPLY))
            raise RuntimeError(f"{script} has stopped.")

        yield {name: partial(ask, name) for name in ask(job)}


def read_job() -> Any:
    return json.loads(input())


def serve(runs: dict[str, Run]) -> None:
    """A peer's side of `peer`."""
    gc.freeze()  # As on our side.
    print(REPLY, json.dumps(list(runs)), flush=True)
    for line in sys.stdin:
        runs[json.loads(line)]()
        print(REPLY, "null", flush=True)


def predictor_runs(
    one: Callable[[str], object], many: Callable[[list[str], int], object], texts: list[str], long_text: str | None
) -> dict[str, Run]:
    """A predictor that leaves batching to its user gets sorted texts and its best batch size."""
    batched = fastest([partial(many, sorted(texts, key=len), size) for size in BATCH_SIZES])
    runs = {"one": lambda: [one(text) for text in texts], "batch": batched}
    return runs | ({"long": partial(one, long_text)} if long_text else {})
