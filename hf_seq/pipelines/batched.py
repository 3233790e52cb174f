from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from os import PathLike
from typing import Any, ClassVar

import torch
from transformers import Pipeline

from hf_seq.allocator import trim_heap
from hf_seq.data.batches import in_batches
from hf_seq.processes import share

STREAM_CHUNK = 4096


@dataclass
class NoOptions:
    pass


class BatchedPipeline(Pipeline):
    """A pipeline that sorts its inputs by size and batches them itself, so users have nothing to tune.

    `preprocess`, `_forward` and `postprocess` each take a whole batch.
    """

    options_class: ClassVar[type] = NoOptions  # Its fields are keywords for building or calling, and flags.
    max_batch_rows = 128
    max_batch_cells = 1024  # Rows times the longest row. Beyond this, page faults cost more than batching saves.
    max_padding_cells = 64  # Costs about as much as starting another batch.

    _load_tokenizer = _load_processor = _load_image_processor = _load_feature_extractor = False

    @abstractmethod
    def is_one_input(self, inputs: Any) -> bool: ...

    @abstractmethod
    def encode(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[int]]:
        """Check the inputs, and give each one's unpadded form and size."""

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if unknown := parameters.keys() - {own.name for own in fields(self.options_class)}:
            raise TypeError(f"{type(self).__name__} has no option named {', '.join(sorted(unknown))}.")
        return {}, parameters, {}

    @property
    def options(self) -> dict[str, Any]:
        """Those that the pipeline was built with."""
        return self._forward_params

    def batch_cells(self, **options: Any) -> int:
        return self.max_batch_cells

    def count_fitting(self, sizes: list[int], cells: int) -> int:
        """How many of the next inputs make a batch. Their `sizes` descend."""
        padding = list(accumulate(sizes[0] - size for size in sizes))
        return min(cells // max(sizes[0], 1), bisect(padding, self.max_padding_cells))

    def __call__(self, inputs: Any, batch_size: int | None = None, **options: Any) -> Any:
        """One answer for one input, a list for a sequence, and an iterator for an iterator."""
        rows = batch_size or self._batch_size or self.max_batch_rows
        options = self.options | self._sanitize_parameters(**options)[1]
        if self.is_one_input(inputs):
            return self._answer([inputs], rows, options)[0]
        if isinstance(inputs, Iterator):
            return self._stream(inputs, rows, options)
        return list(self._stream(inputs, rows, options))

    def save_pretrained(self, save_directory: str | PathLike[str], **options: Any) -> None:
        """Without the stock `custom_pipelines` entry, which would make loading ask for `trust_remote_code`."""
        self.model.save_pretrained(save_directory, **options)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, tokenizer=self.tokenizer, **options)

    def split_chunks(self, inputs: Iterable[Any]) -> Iterator[list[Any]]:
        """Split `inputs` into the chunks that are encoded, sorted and held in memory together."""
        return in_batches(inputs, STREAM_CHUNK)

    def _stream(self, inputs: Iterable[Any], rows: int, options: dict[str, Any]) -> Iterator[Any]:
        for chunk in self.split_chunks(inputs):
            yield from share(lambda part: self._answer(part, rows, options), chunk)

    def _answer(self, inputs: Sequence[Any], rows: int, options: dict[str, Any]) -> list[Any]:
        encoded, sizes = self.encode(inputs)
        order = sorted(range(len(inputs)), key=sizes.__getitem__, reverse=True)
        answers: list[Any] = [None] * len(inputs)
        done, cells = 0, self.batch_cells(**options)
        with torch.inference_mode():
            while done < len(order):
                if done:
                    trim_heap()
                batch = order[done : done + rows]
                batch = batch[: max(1, self.count_fitting([sizes[index] for index in batch], cells))]
                outputs = self._forward(self.preprocess([encoded[index] for index in batch]), **options)
                for index, answer in zip(batch, self.postprocess(outputs), strict=True):
                    answers[index] = answer
                done += len(batch)
        return answers
