"""Bytes to numbered lines, for files, compressed files and standard input."""

import codecs
import lzma
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import fsspec

from hf_seq.errors import InputError

COMPRESSIONS = (".gz", ".bz2", ".xz")
SPREADSHEET_TYPES = (".xlsx", ".xlsm", ".ods", ".numbers")
SYSTEM_FILES = ("__macosx", "desktop.ini", "thumbs.db")
MAX_LINE_CHARACTERS = 10_000_000
CHUNK_BYTES = 1 << 18
STDIN = "<stdin>"


def plain_name(path: Path) -> str:
    """The lower-cased file name, without any compression's extension."""
    return (path.stem if path.suffix.lower() in COMPRESSIONS else path.name).lower()


def file_type(path: Path) -> str:
    return Path(plain_name(path)).suffix


def visible_entries(folder: Path) -> list[Path]:
    """In order, without hidden files, lock files and those that an operating system adds."""
    children = (child for child in sorted(folder.iterdir()) if child.name.lower() not in SYSTEM_FILES)
    return [child for child in children if not child.name.startswith((".", "~"))]


def folder_members(path: Path, names: Collection[str]) -> dict[str, Path]:
    """The files with these names, compressed or with `.txt`, in the folder that `path` is or is one of them in."""

    def name_of(file: Path) -> str:
        return plain_name(file).removesuffix(".txt")

    if not path.is_dir() and name_of(path) not in names:
        return {}
    entries = visible_entries(path if path.is_dir() else path.parent)
    # Of two copies, the one that was named wins, and else the plainest.
    return {name_of(file): file for file in [*reversed(entries), path] if name_of(file) in names and file.is_file()}


def read_chunks(path: Path | None, encoding: str | None) -> Iterator[str]:
    """The text of `path`, or of standard input, as it arrives. No `encoding` means a file that must be UTF-8."""
    remedy = "Name its encoding with --encoding, such as cp1252 or utf-16." if encoding else "Save it as that."
    encoding = encoding or "utf-8"
    name = path or STDIN
    if path and file_type(path) in SPREADSHEET_TYPES:
        raise InputError(f"{path}: a spreadsheet's own format cannot be read. Save the sheet as CSV.")
    line = 1
    try:
        compression = (
            fsspec.utils.infer_compression(path.name) if path and path.suffix.lower() in COMPRESSIONS else None
        )
        with nullcontext(sys.stdin.buffer) if path is None else path.open("rb") as raw:
            stream = fsspec.compression.compr[compression](raw, mode="rb")
            for index, text in enumerate(codecs.iterdecode(iter(lambda: stream.read1(CHUNK_BYTES), b""), encoding)):
                if "\0" in text:
                    raise UnicodeDecodeError(encoding, text.encode(), text.encode().index(0), 0, "NUL")
                yield text if index else text.removeprefix("\ufeff")
                line += text.count("\n")
    except UnicodeError as error:
        line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise InputError(f"{name}:{line}: this is not {encoding} text. {remedy}") from None
    except (OSError, EOFError, LookupError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def read_line_batches(path: Path | None, encoding: str | None) -> Iterator[list[str]]:
    """The whole lines that have arrived so far. LF and CRLF end a line; a lone CR only in a file without LF."""
    pending, count = "", 0
    for text in read_chunks(path, encoding):
        pending += text
        # Only the line that began in an earlier chunk can be too long.
        if len(pending) - len(text) + len(text.partition("\n")[0]) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path or STDIN}:{count + 1}: a line has over {MAX_LINE_CHARACTERS:,} characters.")
        if "\n" in text:
            *lines, pending = pending.split("\n")
            count += len(lines)
            yield [line.removesuffix("\r") for line in lines]
    if pending:
        last = pending.removesuffix("\r")
        yield [last] if count else last.split("\r")


def with_places(batches: Iterable[list[str]], path: Path | None) -> Iterator[list[tuple[str, str]]]:
    """Each line of `path`, or of standard input, after where it stands."""
    name, done = str(path or STDIN), 0
    for lines in batches:
        yield [(f"{name}:{number}", line) for number, line in enumerate(lines, start=done + 1)]
        done += len(lines)


def read_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    return enumerate(chain.from_iterable(read_line_batches(path, encoding)), start=1)
