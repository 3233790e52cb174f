"""Transformers must still define and call every method that the trainer and its callbacks override."""

import inspect
import signal
import sys

import pytest
from transformers import Trainer, TrainerCallback

from hf_seq import generate_flights
from hf_seq.cli import main
from hf_seq.trainer import TaskTrainer


def list_subclasses(base):
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("hf_seq."):
            yield subclass
        yield from list_subclasses(subclass)


CLASSES = [*list_subclasses(Trainer), *list_subclasses(TrainerCallback)]
METHODS = [
    (subclass, name)
    for subclass in CLASSES
    for name, value in vars(subclass).items()
    if inspect.isfunction(value) and name != "__init__"
]


@pytest.fixture(scope="module")
def callers(tmp_path_factory):
    """Map each method to the packages that call it in a run that is interrupted, diverges and then finishes."""
    directory = tmp_path_factory.mktemp("overrides")
    generate_flights(20).to_json(directory / "flights.jsonl")
    command = ["train", "slots", "--train", str(directory / "flights.jsonl"), "--output_dir", str(directory / "output")]
    command += "--hidden_size 8 --embedding_size 8 --per_device_train_batch_size 4 --max_steps 3 --eval_steps 2".split()
    packages = {key: set() for key in METHODS}
    statuses = []

    def record_calls(subclass, name):
        method = getattr(subclass, name)

        def call_method(self, *arguments, **options):
            packages[subclass, name].add(sys._getframe(1).f_globals["__name__"].partition(".")[0])
            if method.__qualname__ == "TaskTrainer.training_step":
                if self.state.global_step == 0:
                    signal.raise_signal(signal.SIGINT)
                if self.state.global_step == 2 and len(statuses) == 1:
                    next(self.model.parameters()).register_hook(lambda gradient: gradient / 0)
            return method(self, *arguments, **options)

        return call_method

    with pytest.MonkeyPatch.context() as patch:
        for subclass, name in METHODS:
            patch.setattr(subclass, name, record_calls(subclass, name))
        for _ in range(3):
            statuses.append(main(command))
    assert statuses == [130, 2, 0]
    return packages


def test_trainer_and_callbacks_are_discovered():
    assert (TaskTrainer, "_save_checkpoint") in METHODS
    assert {"ProgressBar", "SaveOnSignal", "WeightAverage"} <= {subclass.__name__ for subclass in CLASSES}


@pytest.mark.parametrize(("subclass", "name"), METHODS, ids=lambda value: getattr(value, "__name__", value))
def test_method_is_called(callers, subclass, name):
    if hasattr(subclass.__base__, name):
        assert "transformers" in callers[subclass, name], "Transformers no longer calls this override."
    else:
        assert callers[subclass, name], "Nothing calls this method. Its base method may have been removed."
