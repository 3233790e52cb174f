"""Slot data in any layout, told apart by its contents."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from hf_seq.errors import InputError

from .conll import read_conll
from .delimited import tabbed_rows
from .options import ReadOptions
from .rasa import rasa_files, rasa_rows
from .records import dataset_rows
from .slot_tables import slot_columns, utterances_from_rows
from .sources import Split, find_splits
from .tables import JSON_TYPES, missing_header, read_table
from .tags import is_tag
from .text_files import file_type, folder_members, read_lines
from .utterances import Utterance, to_dataset

if TYPE_CHECKING:
    from datasets import Dataset

NEVER_CONLL = (*JSON_TYPES, ".csv", ".parquet")
FOLDER_FILES = {"seq.in": "words", "seq.out": "tags", "label": "intents", "labels": "intents", "intent": "intents"}


def load_slots(source: str | Path, split: str = "train", **options: str) -> "Dataset":
    """A file, folder or Hub set as a data set with columns `words`, `tags` (BIO) and, if it has them, `intent`.

    A `text` column has the utterances as written, if any differs from its words joined with spaces.
    `split` picks from a source that has several. `options` are `encoding` and the `*_column` names.
    """
    return read_slots(find_splits(str(source), split)[split], ReadOptions(**options))


def read_slots(split: Split, options: ReadOptions) -> "Dataset":
    utterances: Iterable[Utterance]
    if split.dataset is not None:
        utterances = utterances_from_rows(dataset_rows(split.dataset, split.name), options)
    else:
        utterances = chain.from_iterable(_read_path(path, options) for path in split.paths)
    if options.intent_column == "none":
        utterances = (utterance._replace(intent=None) for utterance in utterances)
    return to_dataset(utterances, split.name)


def _read_path(path: Path, options: ReadOptions) -> Iterable[Utterance]:
    members = folder_members(path, FOLDER_FILES)
    if "seq.in" not in members and (files := rasa_files(path)):
        return utterances_from_rows(rasa_rows(files, options.encoding), ReadOptions())
    is_folder = path.is_dir() or bool(members.keys() & {"seq.in", "seq.out"})
    # In plain text, numbers choose among CoNLL columns.
    is_numbered = all((own or "").isdecimal() for own in (options.text_column, options.label_column))
    is_conll = is_numbered and file_type(path) not in NEVER_CONLL
    rows = None if is_folder or is_conll else read_table(path, options.encoding, slot_columns(options))
    if rows is not None:
        utterances = list(utterances_from_rows(rows, options))
        if not _is_word_per_row(utterances):
            return utterances
        text = "\n".join(line.strip() for _, line in read_lines(path, options.encoding))
        if file_type(path) in NEVER_CONLL or "\n\n" not in text.strip():
            raise InputError(f"{path}: every row is one word. Give an utterance a row, or use CoNLL columns.")
    if options.intent_column not in (None, "none"):
        raise InputError(f"{path}: --intent_column is for tables with a header, and this is not one.")
    if is_folder:
        return _read_folder(path if path.is_dir() else path.parent, members, options.encoding)
    lines = list(read_lines(path, options.encoding))
    filled = [(number, line) for number, line in lines if line.strip()]
    head = [line for _, line in islice(filled, 50)]
    if any(_is_tabbed(line) for line in head):
        return (_tabbed(where, cells) for where, cells in tabbed_rows(path, options.encoding))
    if any("<=>" in line.split()[1:] for line in head if not line.startswith("# ")):
        rows_of_items = ((f"{path}:{number}", line.split()) for number, line in filled)
        return (_inline(where, items) for where, items in rows_of_items if not _is_comment(items))
    if file_type(path) == ".csv" and filled:
        raise missing_header(path, options.encoding, slot_columns(options))
    return read_conll(path, lines, options)


def _is_word_per_row(rows: list[Utterance]) -> bool:
    """Whether a table's rows are the words of longer utterances, not one-word utterances."""
    if len(rows) < 2 or any(len(row.tags) != 1 for row in rows):
        return False
    return not all(row.intent for row in rows) or any(row.tags[0][:2] == "I-" for row in rows)


def _read_folder(folder: Path, members: dict[str, Path], encoding: str) -> Iterator[Utterance]:
    """`seq.in`, `seq.out` and optionally `label`, with a line in each for each utterance."""
    files = {kind: members[name] for name, kind in reversed(FOLDER_FILES.items()) if name in members}
    if "words" not in files or "tags" not in files:
        raise InputError(f"{folder}: expected seq.in and seq.out, or entries named train, dev and test.")
    paths = [files[name] for name in ("words", "tags", "intents") if name in files]
    columns = [[line for line in read_lines(path, encoding) if line[1].strip()] for path in paths]
    parting = next((min(row)[0] for row in zip(*columns, strict=False) if len({at for at, _ in row}) > 1), None)
    if len(set(map(len, columns))) > 1:
        counts = ", ".join(f"{path.name} has {len(lines)}" for path, lines in zip(paths, columns, strict=True))
        hint = f" They part at line {parting}." if parting else ""
        raise InputError(f"{folder}: the files differ in their number of lines: {counts}.{hint}")
    # Files that end on the same line are in step, so a blank in only some of them is a missing value.
    if parting and len({lines[-1][0] for lines in columns}) == 1:
        raise InputError(f"{folder}: line {parting} is blank in only some of {', '.join(path.name for path in paths)}.")
    for (_, text), (number, tags), *intent in zip(*columns, strict=True):
        words = text.split()
        yield Utterance(f"{paths[1]}:{number}", words, tags.split(), intent[0][1] if intent else None, " ".join(words))


def _is_tabbed(line: str) -> bool:
    tags = line.split("\t")[1].strip('"').split() if "\t" in line else []
    return len(tags) > 1 and all(map(is_tag, tags[:-1]))


def _tabbed(where: str, row: list[str]) -> Utterance:
    """`words<TAB>tags`, with the intent after another tab or in place of the tag of a final EOS."""
    cells = [cell for cell in row if cell.strip()]
    if len(cells) not in (2, 3):
        line = "\t".join(row)
        raise InputError(f"{where}: expected words, a tab and tags, not {line[:80]!r}.")
    words, tags = cells[0].split(), cells[1].split()
    intent = cells[2] if len(cells) == 3 else None
    if words[-1] == "EOS" and not is_tag(tags[-1]):
        intent, tags[-1] = tags[-1], "O"
    return Utterance(where, words, tags, intent, " ".join(words))


def _is_comment(items: list[str]) -> bool:
    """`#` can be a word, but then it has a tag."""
    return items[0].startswith("#") and not is_tag(items[0].rpartition(":")[2])


def _inline(where: str, items: list[str]) -> Utterance:
    """`word:tag word:tag <=> intent`"""
    end = items.index("<=>") if "<=>" in items else len(items)
    pairs = [item.rpartition(":") for item in items[:end]]
    for item in (item for item, (word, _, _) in zip(items, pairs, strict=False) if not word):
        raise InputError(f"{where}: expected word:tag, not {item[:40]!r}.")
    return Utterance(where, [word for word, _, _ in pairs], [tag for _, _, tag in pairs], " ".join(items[end + 1 :]))
