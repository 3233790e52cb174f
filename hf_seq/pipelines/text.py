from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor

from hf_seq.data.collate import pad_ids
from hf_seq.data.limits import check_text, split_by_length

from .batched import BatchedPipeline


class TextPipeline(BatchedPipeline):
    _load_tokenizer = True
    model: Any
    tokenizer: Any

    def is_one_input(self, inputs: Any) -> bool:
        # A mapping is one input, right or wrong, and never a list of its keys.
        return isinstance(inputs, str | Mapping)

    def check_input(self, item: object, number: int) -> None:
        if not isinstance(item, str):
            raise TypeError(f"Expected a string or a list of strings, but found {type(item).__name__}.")
        check_text(item, f"Input {number}")

    def check_texts(self, texts: Sequence[Any], first_number: int = 1) -> None:
        for number, text in enumerate(texts, start=first_number):
            self.check_input(text, number)

    def split_chunks(self, inputs: Iterable[Any]) -> Iterator[list[Any]]:
        input_count = 0
        for chunk in super().split_chunks(inputs):
            self.check_texts(chunk, input_count + 1)  # Only here is the position among all inputs known.
            input_count += len(chunk)
            yield from split_by_length(chunk)

    def preprocess(self, batch: Sequence[list[int]]) -> Tensor:
        return pad_ids(batch, self.model.config.pad_token_id).to(self.device)
