"""Started by a launcher: runs the jobs in jobs.json, and notes what this process saw in each."""

import json
import os
import runpy
import sys
from pathlib import Path

import torch

from hf_seq.cli import main
from hf_seq.output_directory import OutputDirectory
from hf_seq.pipelines.batched import BatchedPipeline
from hf_seq.trainer import TaskTrainer

notes = []


def watch(owner, name, note):
    original = getattr(owner, name)

    def watched(self, *arguments, **options):
        notes[-1].setdefault(name, []).append(note(self, *arguments))
        return original(self, *arguments, **options)

    setattr(owner, name, watched)


watch(TaskTrainer, "compute_loss", lambda self, _, inputs: inputs[self.model.main_input_name].sum().item())
watch(TaskTrainer, "evaluate", lambda self: [own.double().sum().item() for own in self.model.parameters()])
watch(BatchedPipeline, "_answer", lambda self, inputs, *_: len(inputs))
watch(OutputDirectory, "stage_model", lambda *_: True)

for job in json.loads(Path("jobs.json").read_text()):
    job = [part.replace("RANK", os.environ["RANK"]) for part in job]
    notes.append({})
    if job[0].endswith(".py"):
        sys.argv = job
        model = runpy.run_path(job[0])["model"]
        notes[-1]["weights"] = [own.double().sum().item() for own in model.parameters()]
    else:
        notes[-1]["status"] = main(job)
    notes[-1]["world_size"] = torch.distributed.get_world_size()
Path(f"notes-{os.environ['RANK']}.json").write_text(json.dumps(notes))
