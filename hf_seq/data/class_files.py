"""Labelled texts and pairs from whatever DATA names."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_seq.errors import InputError

from .blank_text import is_blank
from .class_tables import (
    HEADINGS,
    Item,
    as_number,
    label_column,
    label_name,
    label_names,
    table_items,
    text_layouts,
    without_indicators,
)
from .columns import Row
from .delimited import tabbed_rows
from .limits import MAX_TEXT_CHARACTERS, check_text
from .numerals import COMMA_NUMBER, check_commas
from .options import ReadOptions
from .rasa import rasa_files, rasa_rows
from .records import dataset_rows
from .sources import Split, find_splits
from .spellings import Spellings
from .spool import as_dataset, spool_texts
from .tables import JSON_TYPES, TABLE_TYPES, missing_header, numbered_rows, read_table
from .text_files import file_type, folder_members, read_lines, visible_entries

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
COMMENT = re.compile(r"\s*#+(\s|$)")
PARALLEL_FILES = ("a.toks", "b.toks", "sim", "id")
UNLABELLED_FOLDER = "unsup"
SAMPLED_LINES, TABBED_LINES = 10_000, 200  # That tell where the labels stand.
MAX_FIRST_WORD_LABELS = 30  # With more, and no tab to set them off, they are only the texts' first words.
NO_NUMBER = ("na", "n/a", "nan", "null", "none", "-", "?")


def load_texts(source: str | Path, split: str = "train", **options: Any) -> "Dataset":
    """A file, folder or Hub set as a data set of `text` and `label`, and any `text_pair` and `group`."""
    return read_labelled(find_splits(str(source), split)[split], ReadOptions(**options))


def read_labelled(split: Split, options: ReadOptions) -> "Dataset":
    """Labels are strings, or lists of them if any example has several."""
    if split.dataset is not None:
        items = table_items(dataset_rows(split.dataset, split.name), options, labelled=True)
    else:
        items = chain.from_iterable(_read_path(path, options) for path in split.paths)
    if (first := next(items, None)) is None:
        raise InputError(f"{split.name}: there are no examples.")
    names = [name for name in ("text", "text_pair", "group") if getattr(first, name) is not None]
    labels: list[Any] = []
    spellings = Spellings()
    empty = {*names} - {"group"}  # The columns without any text so far.

    def texts_of(item: Item) -> tuple[str, ...]:
        if (item.text_pair is None, item.group is None) != (first.text_pair is None, first.group is None):
            raise InputError(f"{item.where}: this row has other columns than the first.")
        if item.group == "":
            raise InputError(f"{item.where}: the question's id is missing.")
        empty.difference_update([name for name in empty if not is_blank(getattr(item, name))])
        own = [spellings.check("label", name, item.where) for name in label_names(item.label)]
        labels.append(own if isinstance(item.label, list) else own[0])
        return tuple(getattr(item, name) for name in names)

    table = spool_texts(map(texts_of, chain([first], items)), names)
    if empty:
        raise InputError(f"{split.name}: every {min(empty)} is empty. Name its column with --{min(empty)}_column.")
    words = [(name, where) for name, where in spellings.first.values() if as_number(name) is None]
    if len(spellings.first) - len(words) > 1 and words and all(name.casefold() in NO_NUMBER for name, _ in words):
        raise InputError(f"{words[0][1]}: the label is missing: {words[0][0]!r} stands among numbers.")
    if any(isinstance(label, list) for label in labels):
        labels = without_indicators(list(map(label_names, labels)))
    elif not words:
        numbers = list(spellings.first.values())
        check_commas([(where, [name]) for name, where in numbers])
        pointed = {name: label_name(name.replace(",", "."), at) for name, at in numbers if COMMA_NUMBER.fullmatch(name)}
        labels = [pointed.get(label, label) for label in labels]
    return as_dataset(table.add_column(1 + ("text_pair" in names), "label", [labels]))


def _read_path(path: Path, options: ReadOptions) -> Iterable[Item]:
    if (files := folder_members(path, PARALLEL_FILES)).keys() & PARALLEL_FILES[:2]:
        return _parallel_items(files, options)
    if yaml_files := rasa_files(path):
        return table_items(rasa_rows(yaml_files, options.encoding), ReadOptions(), labelled=True)
    if path.is_dir():
        return _folder_items(path, options)
    if file_type(path) == ".ss":
        return _tang_items(path, options)
    if (rows := find_table(path, options, labelled=True)) is not None:
        return table_items(rows, options, labelled=True)
    return _line_items(path, options)


def find_table(path: Path, options: ReadOptions, labelled: bool) -> Iterator[Row] | None:
    """The rows of a table: under its header, or without one if the columns are given by number."""
    layouts = [[*layout, *[label_column(options)] * labelled] for layout in text_layouts(options)]
    if (options.text_column or "").isdecimal() and file_type(path) not in (".parquet", *JSON_TYPES):
        return numbered_rows(path, options.encoding, HEADINGS, keep_all_rows=not labelled)
    tables = (read_table(path, options.encoding, layout, keep_all_rows=not labelled) for layout in layouts)
    rows = next(filter(None, tables), None)
    if rows is None and (file_type(path) in TABLE_TYPES or options.text_column or options.label_column):
        raise missing_header(path, options.encoding, layouts[-1])
    return rows


def _line_items(path: Path, options: ReadOptions) -> Iterator[Item]:
    """`label text`, `text<TAB>label`, or fastText's `__label__x text`."""
    lines = ((f"{path}:{number}", line) for number, line in read_lines(path, options.encoding) if line.strip())
    rest = ((where, line) for where, line in lines if not COMMENT.match(line) or "\t" in line or "__label__" in line)
    head = list(islice(rest, TABBED_LINES))
    if any(FASTTEXT_LABEL.search(line) for _, line in head):
        return (_fasttext_item(where, line) for where, line in chain(head, rest))
    if 2 * sum("\t" in line.strip() for _, line in head) > len(head):
        return _tabbed_items(path, options)
    return _spaced_items((where, line.split(None, 1)) for where, line in chain(head, rest))


def _fasttext_item(where: str, line: str) -> Item:
    names = [label_name(name, where) for name in FASTTEXT_LABEL.findall(line) or [None]]
    text = check_text(FASTTEXT_LABEL.sub("", line).strip(), where)
    return Item(where, text, None, names if len(names) > 1 else names[0])


def _tabbed_items(path: Path, options: ReadOptions) -> Iterator[Item]:
    """The labels are at the end with numbers, if phrases face them, and else at whichever end varies less."""
    rows = tabbed_rows(path, options.encoding)
    rest = (
        (where, [cell.strip() for cell in cells if cell.strip()]) for where, cells in rows if "".join(cells).strip()
    )
    head = list(islice(rest, SAMPLED_LINES))
    if head and all(len(cells) > 2 for _, cells in head):
        raise InputError(
            f"{head[0][0]}: over two columns need a header, or numbers in --text_column and --label_column."
        )
    ends = {end: [cells[end] for _, cells in head] for end in (0, -1)}
    numbered = [own for own in ends if None not in map(as_number, ends[own]) and " " in "".join(ends[-1 - own])]
    end = min(numbered or ends, key=lambda own: (len(set(ends[own])), sum(map(len, ends[own]))))
    for where, cells in chain(head, rest):
        if len(cells) < 2:
            raise InputError(f"{where}: expected a label and a text, with a tab between them.")
        if where == head[0][0]:
            _check_labels(ends[end], len(head) // 2, where)
        label = label_name(cells.pop(end), where)
        yield Item(where, check_text("\t".join(cells), where), None, label)


def _spaced_items(rest: Iterator[tuple[str, list[str]]]) -> Iterator[Item]:
    """Only the labels' being few, or numbers, tells them from the first words of texts that have none."""
    if not (head := list(islice(rest, SAMPLED_LINES))):
        return
    labels = [cells[0] for _, cells in head]
    are_numbers = 2 * sum(as_number(label) is not None for label in labels) > len(labels)
    if not are_numbers:
        counts = Counter(labels)
        are_rare = len(head) > 10 and 2 * list(counts.values()).count(1) > len(counts)
        _check_labels(labels, 0 if are_rare else min(len(head) // 2, MAX_FIRST_WORD_LABELS), head[0][0])
    for where, (label, *text) in chain(head, rest):
        if are_numbers and as_number(label) is None:
            raise InputError(
                f"{where}: the label is missing: {label[:40]!r} stands among numbers. Or put a tab after each label."
            )
        yield Item(where, check_text("".join(text).strip(), where), None, label_name(label, where))


def _check_labels(labels: list[str], most: int, where: str) -> None:
    words = Counter(label for label in labels if as_number(label) is None)
    opens_with_headings = len(labels) > 10 and [word for word in words if words[word] == 1] == labels[:1]
    if len(words) > max(2, most) or opens_with_headings:
        raise InputError(
            f"{where}: expected a header with text and label, or a label before each line's text. "
            "Name or number other columns with --text_column and --label_column."
        )


def _tang_items(path: Path, options: ReadOptions) -> Iterator[Item]:
    for number, line in read_lines(path, options.encoding):
        if line.strip() and ("\t" in line or not line.startswith("#")):
            where, fields = f"{path}:{number}", line.split("\t\t", 3)
            if len(fields) != 4:
                raise InputError(f"{where}: expected user, product, rating and text, with two tabs between them.")
            yield Item(where, check_text(fields[3].strip(), where), None, label_name(fields[2], where))


def _parallel_items(files: dict[str, Path], options: ReadOptions) -> Iterator[Item]:
    """First texts, second texts, labels and optionally the questions' ids, each in a file with a line for each pair."""
    paths = [files[name] for name in PARALLEL_FILES if name in files]
    if not files.keys() >= set(PARALLEL_FILES[:3]):
        raise InputError(f"{paths[0].parent}: a folder of pairs needs a.toks, b.toks and sim.txt.")
    for row in zip_longest(*(read_lines(path, options.encoding) for path in paths)):
        if not any(own and own[1].strip() for own in row):
            continue
        if None in row:
            counts = ", ".join(f"{own.name} {sum(1 for _ in read_lines(own, options.encoding)):,}" for own in paths)
            raise InputError(f"{paths[0].parent}: the files have different numbers of lines: {counts}.")
        places = [f"{path}:{row[0][0]}" for path in paths]
        text, pair, label, *group = (check_text(own[1].strip(), at) for own, at in zip(row, places, strict=True))
        yield Item(places[-1], text, pair, label_name(label, places[2]), *group)


def _folder_items(folder: Path, options: ReadOptions) -> Iterator[Item]:
    """A folder for each class, with a file for each text, as in aclImdb."""
    classes = [child for child in visible_entries(folder) if child.is_dir()]
    if not classes:
        raise InputError(f"{folder}: expected train and test files, or a folder of text files for each class.")
    for own in classes:
        if own.name == UNLABELLED_FOLDER:
            logger.info("Leaving out %s, whose texts have no label.", own)
            continue
        for path in visible_entries(own):
            yield Item(str(path), _whole_text(path, options.encoding), None, own.name)


def _whole_text(path: Path, encoding: str) -> str:
    lines, size = [], -1
    for _, line in read_lines(path, encoding):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_TEXT_CHARACTERS:
            break
    return check_text("\n".join(lines), str(path))
