"""Importing the package and running the command leave no trace in the process or on standard error."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import hf_seq
from tests.support.processes import run_python

TIMEOUT_SECONDS = 300
IMPORT_WITHOUT_CACHE = """
import csv, gc, sys, tempfile
import numba, torch, transformers.pipelines

def fail(*arguments, **options):
    raise PermissionError

gc_calls = []
for name in ("disable", "enable", "freeze", "unfreeze", "set_threshold"):
    setattr(gc, name, lambda *arguments: gc_calls.append(sys._getframe(1).f_globals["__name__"]))
tempfile.TemporaryFile = fail  # Numba's test for a writable cache directory. Permissions do not restrict root.
field_size_limit = csv.field_size_limit()

import hf_seq
from hf_seq.models.kernel_math import exp

assert not [module for module in gc_calls if module.startswith("hf_seq")]
assert csv.field_size_limit() == field_size_limit
assert exp.stats.cache_path is None and exp(0.0) == 1
"""


def test_import_needs_no_cache_and_leaves_global_state_unchanged(tmp_path):
    run_python("-c", IMPORT_WITHOUT_CACHE, cwd=tmp_path, timeout=TIMEOUT_SECONDS)


def test_model_files_shadow_no_module_when_a_checkpoint_is_the_working_directory():
    module_names = [path.stem for path in (Path(hf_seq.__file__).parent / "models").glob("[!_]*.py")]
    assert module_names
    # A specification without an origin is a mere directory, such as `runs`.
    assert [spec.name for spec in map(find_spec, module_names) if spec and spec.origin] == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="No /dev/full.")
def test_full_output_device_gives_one_error_and_a_silent_exit(demo_model):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as device:
        process = subprocess.run(
            [sys.executable, "-m", "hf_seq", "predict", demo_model],
            input="leave Taipei\n",
            stdout=device,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            timeout=TIMEOUT_SECONDS,
        )
    assert process.stderr == "hf-seq: error: Cannot write to standard output: No space left on device.\n"
    assert process.returncode == 2
