"""Runs a command to its end in `whole`, and in `broken` with a kill -9 at ever later operations on that folder.

The first kill is within the save of step 6. Forking spares each attempt the imports.
"""

import itertools
import json
import os
import signal
import sys
from pathlib import Path

import hf_seq.train  # noqa: F401
from hf_seq.cli import main
from tests.support.processes import free_port

EVENTS = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.rmtree")
count, stride, *command = sys.argv[1:]


def child(folder, rank, port, fatal):
    seen = [0]

    def audit(event, details):
        if event in EVENTS and folder in str(details[0]):
            seen[0] += 1
            if seen[0] == fatal or (isinstance(fatal, str) and str(details[0]).endswith(fatal)):
                os.kill(os.getpid(), signal.SIGKILL)

    if count != "1":
        os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=count, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    sys.addaudithook(audit)
    try:
        os._exit(main([*command, "--output_dir", folder]))
    finally:
        os._exit(1)


def attempt(folder, victim=None, fatal=None):
    """Whether it ran to the end. As under a launcher, the death of one process ends the others."""
    port, alive, statuses = str(free_port()), set(), []
    for rank in range(int(count)):
        alive.add(os.fork() or child(folder, str(rank), port, fatal if rank == victim else None))
    while alive:
        pid, status = os.wait()
        alive.remove(pid)
        statuses.append(os.waitstatus_to_exitcode(status))
        for other in alive if status else ():
            os.kill(other, signal.SIGKILL)
    assert -signal.SIGKILL in statuses or not any(statuses), statuses
    return not any(statuses)


assert attempt("whole")
left = []
kills = itertools.chain(
    [(0, "checkpoint-6/trainer_state.json")],
    [(1, 4)] if count != "1" else [],
    ((0, operation_count) for operation_count in itertools.count(int(stride), int(stride))),
)
while not attempt("broken", *next(kills)):
    left.append({path.name: (path / "trainer_state.json").exists() for path in Path("broken").rglob("checkpoint-*")})
    assert all((path / "trainer_state.json").exists() for path in Path("broken").glob("checkpoint-*"))
Path("left.json").write_text(json.dumps(left))
