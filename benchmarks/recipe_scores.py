"""Train a recipe with several seeds, and the variants that its card compares; then write its card.

    python benchmarks/recipe_scores.py benchmarks/studies/atis.yaml --train data/atis

Further flags go to every `hf-seq train`. Finished runs are reused, so an interrupted study resumes. The first seed
runs alone, since the card reports its time; the other runs take a thread each.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml
from tfidf_baseline import score_tfidf

from hf_seq.cards import write_card
from hf_seq.checkpoints import BUNDLED_FOLDER
from hf_seq.json_files import write_json
from hf_seq.manifest import RESULTS_NAME
from hf_seq.models.hub_paths import redact_arguments, redact_source
from hf_seq.tasks import TASKS

ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def redact_external_path(source: str) -> str:
    """Keep a path within the repository, which a reader needs to repeat the study, and redact any other."""
    is_external = Path(source).is_absolute() or source.startswith(("~", ".."))
    return redact_source(source) if is_external else source


class Study:
    def __init__(self, path: Path, flags: list[str], jobs: int) -> None:
        self.plan, self.name, self.flags = yaml.safe_load(path.read_text(encoding="utf-8")), path.stem, flags
        self.path = path
        self.card_directory = Path("model_cards", self.name)
        self.pool = ThreadPoolExecutor(jobs)
        self.started: dict[str, list[Future]] = {}  # Tables of different scores share their runs.

    def folder(self, variant: str, seed: int) -> Path:
        return Path("runs", self.name, re.sub(r"\W+", "-", f"{variant} seed {seed}".strip().lower()))

    def arguments(self, variant: str, flags: str, seed: int) -> list[str]:
        given = ["--recipe", self.plan["recipe"], *self.flags, *shlex.split(flags)]
        return [*given, "--seed", str(seed), "--output_dir", str(self.folder(variant, seed))]

    def train(self, variant: str, flags: str, seed: int, env: dict[str, str]) -> dict[str, Any]:
        folder = self.folder(variant, seed)
        command = [sys.executable, "-m", "hf_seq", "train", self.plan["task"], *self.arguments(variant, flags, seed)]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        print(f"Finished {folder}", file=sys.stderr)
        return json.loads((folder / RESULTS_NAME).read_text(encoding="utf-8"))

    def start(self, variant: str = "", flags: str = "") -> list[Future]:
        if variant not in self.started:
            seeds = self.plan["seeds"]
            self.started[variant] = [self.pool.submit(self.train, variant, flags, seed, ONE_THREAD) for seed in seeds]
        return self.started[variant]

    def start_table(self, table: dict[str, Any]) -> dict[str, list[list[Future]]]:
        return {
            row: [
                self.start(f"{row} {column}", f"{table['flags']} {row_flags} {column_flags}")
                for column, column_flags in table["columns"].items()
            ]
            for row, row_flags in table["rows"].items()
        }

    def run(self) -> None:
        seeds, tables = self.plan["seeds"], self.plan.get("tables", [])
        first = self.train("", "", seeds[0], {})
        runs, started = self.start(), [self.start_table(table) for table in tables]
        variants = {label: self.start(label, flags) for label, flags in self.plan.get("variants", {}).items()}

        def scores(runs: list[Future], name: str) -> list[float]:
            return [run.result()["scores"]["test"][name] for run in runs]

        for table, rows in zip(tables, started, strict=True):
            table["columns"] = list(table["columns"])
            table["rows"] = {row: [scores(cell, table["score"]) for cell in cells] for row, cells in rows.items()}
        test = {
            name: scores(runs, name) for name in TASKS[first["task"]].score_names if name in first["scores"]["test"]
        }
        script_arguments = ["benchmarks/recipe_scores.py", redact_external_path(str(self.path))]
        command = shlex.join(["python", *script_arguments, *redact_arguments(self.flags, redact_external_path)])
        study = {"command": command, "seeds": seeds, "test": test, "tables": tables}
        study["variants"] = {
            label: {
                "flags": self.plan["variants"][label],
                "parameters": own[0].result()["parameters"],
                "test": {name: scores(own, name) for name in test},
            }
            for label, own in variants.items()
        }
        if self.plan.get("tfidf_baseline"):
            study["baselines"] = score_tfidf(self.arguments("", "", seeds[0]))
        self.card_directory.mkdir(parents=True, exist_ok=True)
        write_json(self.card_directory / RESULTS_NAME, first | {"study": study})

    def render_card(self) -> None:
        """Write the card from the study's recorded results."""
        results = json.loads((self.card_directory / RESULTS_NAME).read_text(encoding="utf-8"))
        write_card(self.card_directory, results, self.name, self.folder("", self.plan["seeds"][0]).as_posix())

    def bundle(self) -> None:
        """Ship the first seed's model in the package."""
        (BUNDLED_FOLDER / self.name).mkdir(parents=True, exist_ok=True)
        for name in ("config.json", "model.safetensors"):
            shutil.copyfile(self.folder("", self.plan["seeds"][0]) / name, BUNDLED_FOLDER / self.name / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", type=Path)
    parser.add_argument("--bundle", action="store_true", help="Also replace the bundled model of that name.")
    parser.add_argument("--card_only", action="store_true", help="Only rewrite the card from its results.json.")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="Runs at a time.")
    arguments, flags = parser.parse_known_args()
    study = Study(arguments.study, flags, arguments.jobs)
    if not arguments.card_only:
        study.run()
    study.render_card()
    if arguments.bundle:
        study.bundle()
