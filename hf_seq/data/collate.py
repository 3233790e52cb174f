from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def pad_ids(rows: Sequence[list[int]], padding: int) -> Tensor:
    padded = np.full((len(rows), max(map(len, rows))), padding)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return torch.from_numpy(padded)


def pad_rows(examples: Sequence[Mapping[str, Any]], padding: Mapping[str, int]) -> dict[str, Tensor]:
    """Stack examples, padding the lists named in `padding` on the right. Several times faster than stock collators."""
    columns = {name: [example[name] for example in examples] for name in examples[0]}
    return {
        name: pad_ids(rows, padding[name]) if name in padding else torch.tensor(rows) for name, rows in columns.items()
    }
