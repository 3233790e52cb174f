"""Instances from whatever DATA or FILE names. The contents decide the format."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_seq.errors import InputError, located
from hf_seq.problems import Instance, Problem, find_problem

from .batches import in_batches
from .options import ReadOptions
from .point_lines import HEAD_LINES, after_title, hold_instances, is_filled, is_numeric, line_instances, paper_instance
from .point_sets import to_dataset
from .point_tables import POINTS, Found, point_layouts, row_instance, table_instances
from .records import dataset_rows, is_json_row, json_row
from .sources import Split, find_splits
from .standard_input import saved_input, until_filled
from .tables import JSON_TYPES, MAX_TITLE_LINES, missing_header, read_table
from .text_files import STDIN, file_type, plain_name, read_line_batches, read_lines, visible_entries, with_places
from .tsplib import FIRST_LINE, TsplibFile

if TYPE_CHECKING:
    from datasets import Dataset

INPUT_BATCH = 1024


def load_points(source: str | Path, problem: str = "pointer", split: str = "train", **options: Any) -> "Dataset":
    """A file, folder or Hub set as a data set of `points`, `labels` and `metric`. `options` are the reading flags."""
    found = find_splits(str(source), split)[split]
    return to_dataset(read_split(found, find_problem(problem), ReadOptions(**options)))


def read_split(split: Split, problem: Problem, options: ReadOptions) -> list[Instance]:
    """Labelled where the data has labels. Only a problem that can be solved may lack them."""
    if split.dataset is not None:
        found = table_instances(dataset_rows(split.dataset, split.name), problem.width, options)
    else:
        found = chain.from_iterable(_read_labelled(path, problem.width, options) for path in _files(split.paths))
    instances: list[Instance] = []
    for where, instance in found:
        with located(where):
            instances.append(problem.check(instance))
            if instance.labels is None and not problem.is_solvable:
                raise InputError('the "labels" are missing. Name their column with --label_column.')
            if (width := instance.points.shape[1]) != (first := instances[0].points.shape[1]):
                raise InputError(f"these items have {width} numbers each, and the first ones {first}.")
    if not instances:
        raise InputError(f"{split.name}: there are no instances.")
    return instances


def read_inputs(path: Path | None, problem: Problem, options: ReadOptions) -> Iterator[list[Instance]]:
    """Batches of instances to answer, from a file or from standard input."""
    batches: Iterable[Iterable[Found]]
    if path is None:
        batches = _read_standard_input(problem.width, options)
    else:
        found = chain.from_iterable(_read_file(own, problem.width, options) for own in _files([path]))
        batches = in_batches(found, INPUT_BATCH)
    for batch in batches:
        checked = []
        for where, instance in batch:
            with located(where):
                checked.append(problem.check(instance.labelled(None)))
        if checked:
            yield checked


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from (child for child in visible_entries(path) if file_type(child) != ".tour")
        else:
            yield path


def _read_labelled(path: Path, width: int | None, options: ReadOptions) -> Iterator[Found]:
    """A TSPLIB instance takes its labels from the optimal tour beside it, if there is one."""
    for where, instance in _read_file(path, width, options):
        if instance.ids is not None:
            wanted = f"{Path(plain_name(path)).stem}.opt.tour"
            for tour in [own for own in path.parent.iterdir() if plain_name(own) == wanted][:1]:
                labels = TsplibFile(read_lines(tour, options.encoding), str(tour)).tour(instance.ids)
                where, instance = str(tour), instance.labelled(labels)
        yield where, instance


def _read_file(path: Path, width: int | None, options: ReadOptions) -> Iterator[Found]:
    is_text = file_type(path) not in (".parquet", *JSON_TYPES)
    filled = ((number, line) for number, line in read_lines(path, options.encoding) if is_filled(line))
    head = list(islice(filled, MAX_TITLE_LINES)) if is_text else []
    if is_text and not head:
        return
    if file_type(path) in (".tsp", ".tour") or (head and FIRST_LINE.match(head[0][1])):
        instance = TsplibFile(read_lines(path, options.encoding), str(path)).instance()
        yield str(path), replace(instance, name=instance.name or path.stem)
    elif width and head and is_numeric(head[0][1]) and not options.point_columns:
        yield from line_instances(read_lines(path, options.encoding), str(path), width)
    else:
        layouts = point_layouts(width, options)
        rows = next(filter(None, (read_table(path, options.encoding, layout) for layout in layouts)), None)
        if rows is not None:
            yield from table_instances(rows, width, options)
        elif width and not options.point_columns and (start := after_title(head, width)):
            yield from line_instances(islice(read_lines(path, options.encoding), start - 1, None), str(path), width)
        else:
            raise missing_header(path, options.encoding, layouts[min(1, len(layouts) - 1)])


def _read_standard_input(width: int | None, options: ReadOptions) -> Iterator[Iterable[Found]]:
    """An instance on each line is answered as it arrives. Anything else is read whole, as a file is."""
    arrived, batches = until_filled(read_line_batches(None, options.encoding), is_filled)
    first = next(filter(is_filled, arrived), "")
    is_json = is_json_row(first) and POINTS.find(list(json_row(first, STDIN))) is not None
    if is_json or (
        width and is_numeric(first) and hold_instances(list(islice(filter(is_filled, arrived), HEAD_LINES)), width)
    ):
        for placed in with_places(chain([arrived], batches), None):
            yield [
                (where, _json_instance(line, options, where) if is_json else paper_instance(line, width or 1, where))
                for where, line in placed
                if is_filled(line)
            ]
        return
    suffix = ".json" if first.lstrip().startswith(("{", "[")) else ".csv"
    with saved_input(chain([arrived], batches), suffix, STDIN) as (path, relocate):
        yield [(relocate(where), own) for where, own in _read_file(path, width, replace(options, encoding="utf-8"))]


def _json_instance(line: str, options: ReadOptions, where: str) -> Instance:
    return row_instance(json_row(line, where), options, where)
