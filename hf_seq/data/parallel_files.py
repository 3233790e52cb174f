"""Pairs of a text and its translation, from whatever DATA names."""

import html
import logging
import re
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_seq.errors import InputError

from .limits import MAX_TEXT_CHARACTERS, check_text
from .options import ReadOptions
from .parallel_tables import Pair, pair_names, read_pair_table, table_pairs
from .records import dataset_rows
from .sources import Split, find_splits, group_by_role
from .spool import as_dataset, spool_texts
from .tables import TABLE_TYPES
from .text_files import file_type, plain_name, read_line_batches, read_lines, visible_entries

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

NEUTRAL_SIDES = (("src", "tgt"), ("src", "trg"), ("source", "target"))
SIDE = re.compile(r"(?P<prefix>.+?)\.(?P<side>[a-z]{2,3}(?:[_-][a-z]{2,4})?|source|target)(?:\.xml|\.sgm|\.txt)?")
NO_SIDES = ("txt", "xml", "sgm", "md", "zip", "tar", "py", "log", "tab", *(own[1:] for own in TABLE_TYPES))
OPENING = re.compile(r"<seg\b|<!--", re.IGNORECASE)
ELEMENT = re.compile(
    r"<!--.*?-->|<seg\b(?P<attributes>[^>]*?)(?:/>|>(?P<text>.*?)</seg\s*>)", re.DOTALL | re.IGNORECASE
)
ESCAPE = re.compile(r"<!\[CDATA\[(?P<literal>(?:(?!<!\[CDATA\[).)*?)\]\]>|&#?\w{1,32};")
MAX_ELEMENT_CHARACTERS = 10 * MAX_TEXT_CHARACTERS  # With room for escapes.
TALK_DETAIL = re.compile(r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)\b")


def load_pairs(source: str | Path, split: str = "train", **options: Any) -> "Dataset":
    """Parallel files, a table or a Hub set as a data set of the source language, the target language and `place`."""
    reading = ReadOptions(**options)
    return read_pairs(find_parallel_splits(str(source), split, reading)[split], reading)


def find_parallel_splits(source: str, role: str, options: ReadOptions) -> dict[str, Split]:
    """As `find_splits`. A split's path may also be the common prefix of parallel files."""
    path = Path(source).expanduser()
    if path.is_file() and (side := _side(path)) and len(_sides(prefix := _prefix(path, side))) > 1:
        return {role: Split(source, [prefix])}
    if not path.is_file() and _sides(path):
        return {role: Split(source, [path])}
    files = visible_entries(path) if path.is_dir() else []
    prefixes = {_prefix(file, side) for file in files if (side := _side(file))}
    if not (names := sorted(own.name for own in prefixes if len(_sides(own)) > 1)):
        return find_splits(source, role)
    found = group_by_role(names, path) or ({role: names} if len(names) == 1 else {})
    if role not in found:
        raise InputError(f"{source} has no {role} split. Name one of its prefixes: {', '.join(names)}.")
    paths = {own: [path / name for name in found[own]] for own in found}
    return {own: Split(", ".join(map(str, shards)), shards) for own, shards in paths.items()}


def read_pairs(split: Split, options: ReadOptions) -> "Dataset":
    """A row that is blank on both sides is no pair. Any other is kept."""
    if split.dataset is not None:
        found = table_pairs(dataset_rows(split.dataset, split.name), options)
    else:
        found = chain.from_iterable(_read_path(path, options) for path in split.paths)
    rows = (
        (check_text(source.strip(), where), check_text(target.strip(), where), where.rpartition("/")[2])
        for where, source, target in found
        if source.strip() or target.strip()
    )
    table = spool_texts(rows, [*pair_names(options), "place"])
    if not any(source.as_py() and target.as_py() for source, target in zip(*table.columns[:2], strict=True)):
        raise InputError(f"{split.name}: there are no pairs.")
    return as_dataset(table)


def is_segmented(path: Path) -> bool:
    return file_type(path) in (".xml", ".sgm")


def read_segments(path: Path, encoding: str) -> Iterator[tuple[int, str, str]]:
    """The line, id and text of each `<seg>`. IWSLT's and WMT's files have bare `&`, which an XML parser refuses."""
    text, line, has_segments = "", 1, False
    for lines in read_line_batches(path, encoding):
        text, done = text + "\n".join(lines) + "\n", 0
        while True:
            start = opening.start() if (opening := OPENING.search(text, done)) else len(text)
            line += text.count("\n", done, start)
            if (match := ELEMENT.match(text, start)) is None:
                break
            if match["attributes"] is not None:
                if "<seg" in match[0][1:].lower():
                    raise InputError(f"{path}:{line}: this <seg> is not closed.")
                name = re.search(r"\bid\s*=\s*[\"']?([^\s\"']+)", match["attributes"])
                yield line, name[1] if name else "", ESCAPE.sub(_unescape, " ".join((match["text"] or "").split()))
                has_segments = True
            line, done = line + match[0].count("\n"), match.end()
        if len(text := text[start:]) > MAX_ELEMENT_CHARACTERS:
            break
    if text:
        raise InputError(f"{path}:{line}: this {'comment' if text.startswith('<!') else '<seg>'} is not closed.")
    if not has_segments:
        raise InputError(f"{path}: expected <seg> elements, as in IWSLT's XML.")


def _unescape(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match["literal"] is None else match["literal"]


def _side(path: Path) -> re.Match[str] | None:
    match = SIDE.fullmatch(plain_name(path))
    return match if match and match["side"] not in NO_SIDES and path.is_file() else None


def _prefix(path: Path, side: re.Match[str]) -> Path:
    return path.with_name(path.name[: side.end("prefix")])


def _sides(prefix: Path) -> dict[str, list[Path]]:
    """The files of each language under `prefix`."""
    sides: dict[str, list[Path]] = {}
    for path in visible_entries(prefix.parent) if prefix.parent.is_dir() else []:
        if path.name.startswith(prefix.name) and (side := _side(path)) and _prefix(path, side) == prefix:
            sides.setdefault(side["side"], []).append(path)
    return sides


def _read_path(path: Path, options: ReadOptions) -> Iterator[Pair]:
    sides = _sides(path)
    if path.is_file() and len(sides) < 2:
        return read_pair_table(path, options)
    if not sides:
        raise InputError(f"{path}: expected parallel files, such as train.en and train.de, or a table.")
    chosen = tuple(name.lower() for name in pair_names(options))
    wanted = next((own for own in (chosen, *NEUTRAL_SIDES) if set(own) <= sides.keys()), None)
    if wanted is None:
        problem = f"not for both {' and '.join(chosen)}" if options.source_lang else "but no direction is given"
        raise InputError(
            f"{path}: there are files for {', '.join(sides)}, {problem}. Set --source_lang and --target_lang."
        )
    for files in (sides[name] for name in wanted if len(sides[name]) > 1):
        raise InputError(f"{path}: either of {' and '.join(own.name for own in files)} could be meant. Move one away.")
    return _aligned_pairs(sides[wanted[0]][0], sides[wanted[1]][0], options.encoding)


def _aligned_pairs(source: Path, target: Path, encoding: str) -> Iterator[Pair]:
    sides, counts, is_uneven, clash = [_read_side(path, encoding) for path in (source, target)], [0, 0], False, None
    for left, right in zip_longest(*sides):
        counts = [counts[0] + bool(left), counts[1] + bool(right)]
        if left and right:
            if left[1] and right[1] and left[1] != right[1]:
                clash = (
                    clash or f"{source}:{left[0]}: segment {left[1]} faces segment {right[1]} at {target}:{right[0]}."
                )
            yield f"{source}:{left[0]}", left[2], right[2]
        else:
            # Blank lines at the end of one file shift nothing.
            is_uneven |= bool((left or right)[2].strip())
    if is_uneven:
        unit = "segments" if is_segmented(source) else "lines"
        raise InputError(f"{source} has {counts[0]:,} {unit} and {target} has {counts[1]:,}. They must match.")
    if clash:
        raise InputError(clash)


def _read_side(path: Path, encoding: str) -> Iterator[tuple[int, str, str]]:
    if is_segmented(path):
        yield from read_segments(path, encoding)
        return
    has_details, num_details = ".tags." in plain_name(path), 0
    for number, line in read_lines(path, encoding):
        if has_details and TALK_DETAIL.match(line):
            num_details += 1
        else:
            yield number, "", line
    if has_details:
        logger.info("%s: %d lines are details of talks, not text.", path, num_details)
