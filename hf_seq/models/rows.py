import torch
from torch import Tensor


def pick_rows(table: Tensor, indices: Tensor) -> Tensor:
    """`table[b, indices[b, ...]]` for every `b`. Much faster than `gather` or indexing, above all backward."""
    batch_size, num_rows = table.shape[:2]
    if batch_size > 1:
        starts = torch.arange(0, batch_size * num_rows, num_rows, device=table.device)
        indices = indices + starts.view(-1, *[1] * (indices.dim() - 1))
    return table.flatten(0, 1).index_select(0, indices.flatten()).view(*indices.shape, *table.shape[2:])


def real_first(mask: Tensor) -> Tensor | None:
    """The order that moves each row's padding to its end, or None if it is there already."""
    return (~mask).argsort(dim=1, stable=True) if (mask[:, 1:] > mask[:, :-1]).any() else None
