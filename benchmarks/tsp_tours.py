"""Tours beside known optima: TSPLIB instances one at a time, and the training labels beside Concorde's tours.

    python benchmarks/tsp_tours.py --tsplib FOLDER --concorde FILE [FILE ...]

FOLDER holds the .tsp files, and `solutions` with a line `name : length` for each. A FILE is in the paper's format.
"""

import os

os.environ.update(OMP_NUM_THREADS="1")

import argparse
import re
import time
from pathlib import Path
from statistics import fmean

import hf_seq
from hf_seq.checkpoints import load_checkpoint
from hf_seq.data.point_sets import to_instances
from hf_seq.problems import find_problem
from hf_seq.tasks.tour_methods import compare_methods

BANDS = {"Up to 200 cities": range(201), "201 to 1,002": range(201, 1003)}


def score_tsplib(model: str, folder: Path) -> None:
    _, pipeline = load_checkpoint(model, "cpu")
    optima = {name: int(length) for name, length in re.findall(r"(\w+) *: *(\d+)", (folder / "solutions").read_text())}
    results, refused = {band: [] for band in BANDS}, []
    pipeline([[0, 0], [1, 0], [1, 1], [0, 1], [2, 2]])
    for path in sorted(folder.glob("*.tsp")):
        try:
            [instance] = to_instances(hf_seq.load_points(path, "tsp"))
        except hf_seq.InputError:
            refused.append(path.stem)
            continue
        outcomes = compare_methods(pipeline, [instance])
        gaps = {method: (length / optima[path.stem] - 1, seconds) for method, ([length], seconds) in outcomes.items()}
        results[next(band for band, sizes in BANDS.items() if len(instance.points) in sizes)].append(gaps)
    print(
        "| Mean gap in percent; mean and longest seconds | "
        + " | ".join(f"{b} ({len(r)})" for b, r in results.items())
        + " |"
    )
    print("|---|---|---|")
    for method in gaps:
        columns = [list(zip(*(own[method] for own in band), strict=True)) for band in results.values()]
        cells = [f"{100 * fmean(gap):.3f}; {fmean(seconds):.2f}, {max(seconds):.2f}" for gap, seconds in columns]
        print(f"| {method} | {' | '.join(cells)} |")
    print(f"\nRefused: {', '.join(refused)}\n")


def check_labels(paths: list[Path]) -> None:
    problem = find_problem("tsp")
    print("| Instances | Labels | Mean gap in percent | No longer than the file's | ms each |\n|---|---|---|---|---|")
    for path in paths:
        instances = to_instances(hf_seq.load_points(path, "tsp"))
        for kind, quickly in (("Training", True), ("Reference", False)):
            start = time.perf_counter()
            tours = [problem.solve(instance, quickly) for instance in instances]
            each = 1000 * (time.perf_counter() - start) / len(instances)
            scores = problem.summarise(list(map(problem.judge, instances, tours)))
            which = f"{len(instances):,} of {len(instances[0].points)} cities"
            print(
                f"| {which} | {kind} | {100 * scores['gap']:.4f} | {scores['accuracy']:.1%} | {each:.1f} |", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="bundled:tsp")
    parser.add_argument("--tsplib", type=Path)
    parser.add_argument("--concorde", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.tsplib:
        score_tsplib(arguments.model, arguments.tsplib)
    if arguments.concorde:
        check_labels(arguments.concorde)
