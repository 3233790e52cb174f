"""One module for each task. `TASKS` is the only place that lists them."""

from .base import Task
from .classify import ClassifyTask
from .pointer import PointerTask
from .slots import SlotsTask
from .solvable import DelaunayTask, HullTask, SortTask
from .translate import TranslateTask
from .tsp import TspTask

TASKS: dict[str, Task] = {
    task.name: task
    for task in [
        SlotsTask(),
        TspTask(),
        HullTask(),
        DelaunayTask(),
        SortTask(),
        PointerTask(),
        ClassifyTask(),
        TranslateTask(),
    ]
}
