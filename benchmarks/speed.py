"""Time every family through every interface, and beside its peers. Linux only; let nothing else run meanwhile.

    python benchmarks/speed.py [--data data] [--flair_python P] [--rl4co_python P] [--joey_python P] [SECTION ...]

A peer lives in an environment of its own, and is left out unless its Python is named. The first run trains the models,
under runs/speed, and times that.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

import argparse
import gc
from functools import partial
from pathlib import Path

import nse_speed
import pointer_speed
import slot_speed
import translation_speed
from families import FAMILIES
from interfaces import time_interfaces, time_start
from transformers.utils.logging import disable_progress_bar
from whole_runs import time_whole_runs

import hf_seq

SECTIONS = {
    "runs": time_whole_runs,
    **{name: partial(time_interfaces, family) for name, family in FAMILIES.items()},
    "start": time_start,
    "cells": slot_speed.time_cells,
    "slot_peers": slot_speed.time_peers,
    "pointer_peers": pointer_speed.time_peers,
    "nse_loop": nse_speed.time_layer,
    "translation_peers": translation_speed.time_peers,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"Default: all of {', '.join(SECTIONS)}.")
    parser.add_argument("--data", type=Path, default=Path("data"), help="The folder of the recipes' data sets.")
    for peer in ("flair", "rl4co", "joey"):
        parser.add_argument(f"--{peer}_python")
    parser.add_argument("--bert", help="A BERT-base tagger to time too, such as dslim/bert-base-NER.")
    parser.add_argument("--translators", nargs="+", default=[], help="IWSLT14 models to time beside JoeyNMT.")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(unknown)}")
    disable_progress_bar()
    hf_seq.keep_freed_memory()
    gc.freeze()  # As in the command. Each `Trainer.train` starts with a collection.
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](arguments)
