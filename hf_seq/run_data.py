"""The splits of a run."""

import logging

import numpy as np
from datasets import Dataset

from .data.holdout import choose_holdout
from .models.hub_paths import redact_source
from .settings import Settings

logger = logging.getLogger(__name__)

ROLES = ("train", "validation", "test")


def load_splits(settings: Settings, seed: int) -> tuple[dict[str, Dataset], dict[str, str]]:
    """Each split, and a few words on where it comes from."""
    task, run = settings.task, settings.run
    splits: dict[str, Dataset] = {}
    if run.train is None:
        logger.info("No --train given: training on %s.", task.generated_data)
        splits = task.generate(settings.task_options, seed, [role for role in ROLES if not getattr(run, role)])
    sources = dict.fromkeys(splits, task.generated_data)
    found = task.find(run.train, "train", settings.reading) if run.train else {}
    for role in ROLES[1:]:
        if source := getattr(run, role):
            found[role] = task.find(source, role, settings.reading)[role]
    for role in ROLES:
        if role in found:
            splits[role], sources[role] = task.read(found[role], settings.reading), redact_source(found[role].name)
            logger.info("Read %s %s examples from %s.", f"{len(splits[role]):,}", role, found[role].name)
    return splits, sources


def hold_out(settings: Settings, splits: dict[str, Dataset], sources: dict[str, str], seed: int) -> None:
    whole = splits["train"]
    held = choose_holdout(settings.task.labels_of(whole), settings.task.groups_of(whole), seed)
    if held:
        splits["train"] = whole.select(np.delete(np.arange(len(whole)), held))
        splits["validation"], sources["validation"] = whole.select(held), f"held out of the training data, seed {seed}"
    else:
        splits["validation"], sources["validation"] = whole, "the training data itself, too small to hold any out"
    logger.info("No validation set given: using %d examples, %s.", len(splits["validation"]), sources["validation"])
