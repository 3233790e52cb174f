"""The values of a JSON or JSON Lines file, with only one of them in memory at a time."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from hf_seq.errors import InputError

from .text_files import file_type, read_chunks, read_line_batches

GAP = re.compile(r"(?:\s+|(?:#|//)[^\r\n]*[\r\n])*+")


def json_values(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    """Each value that follows another, with its place. A list of objects gives its items."""
    reader = _Reader(path, encoding)
    while reader.peek():
        if not reader.opens_objects():
            yield f"{path}:{reader.line}", reader.value()
            continue
        for number in count(1):
            reader.at += 1
            reader.peek()
            yield f"{path}:{reader.line}, item {number}", reader.value()
            if reader.peek() != ",":
                break
        if reader.peek() != "]":
            raise InputError(f"{path}:{reader.line}: not valid JSON: Expecting ',' or ']'.")
        reader.at += 1


class _Reader:
    """A window on the file's text, and a position in it."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.is_document, self.decoder = path, file_type(path) == ".json", json.JSONDecoder()
        # A document is often one line, so the limit on lines cannot hold for it.
        lines = ("\n".join(batch) + "\n" for batch in read_line_batches(path, encoding))
        self.blocks = read_chunks(path, encoding) if self.is_document else lines
        self.text, self.at, self.line = "", 0, 1

    def _extend(self) -> bool:
        """The unread text at least doubles, so that parsing a long value again and again takes linear time."""
        parts, size = [self.text[self.at :]], 0
        while size <= len(parts[0]) and (block := next(self.blocks, None)) is not None:
            parts.append(block)
            size += len(block)
        if size:
            self.text, self.at = "".join(parts), 0
        return size > 0

    def _after_gap(self, start: int) -> int:
        return GAP.match(self.text, start).end()  # type: ignore[union-attr]

    def _advance(self, end: int) -> None:
        self.line, self.at = self.line + self.text.count("\n", self.at, end), end

    def peek(self) -> str:
        """The next character after spaces and comments, or nothing at the end."""
        while True:
            self._advance(self._after_gap(self.at))
            ahead = self.text[self.at : self.at + 2]
            is_comment = ahead.startswith(("#", "//"))
            if not (is_comment or ahead in ("", "/")) or not self._extend():
                return "" if is_comment else ahead[:1]

    def opens_objects(self) -> bool:
        while self.text[self.at] == "[":
            if (first := self._after_gap(self.at + 1)) < len(self.text) or not self._extend():
                return self.text.startswith("{", first)
        return False

    def value(self) -> Any:
        while True:
            try:
                value, end = self.decoder.raw_decode(self.text, self.at)
            except (ValueError, RecursionError) as error:
                # No string spans lines, so a value that is only cut short fails on the window's last line.
                fault = getattr(error, "pos", self.at)
                if self.text.find("\n", fault) < 0 and self._extend():
                    continue
                below = self.text.rstrip().count("\n", self.at, fault) if self.is_document else 0
                reason = getattr(error, "msg", error)
                raise InputError(f"{self.path}:{self.line + below}: not valid JSON: {reason}.") from None
            self._advance(end)
            return value
