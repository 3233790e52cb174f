import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A name that maps to None in `sys.modules` cannot be imported.
WITHOUT_PACKAGE = "import sys; sys.modules.update(hf_seq=None, numba=None, datasets=None, evaluate=None)\n"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_python(*arguments, cwd, env=None, check=True, **options):
    env = {**(env or os.environ), "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    options.setdefault("input", "")
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=env, capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stderr[-4000:]
    return done
