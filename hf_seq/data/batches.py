from collections.abc import Iterable, Iterator
from itertools import islice

BATCH_ROWS = 1000


def in_batches[Item](items: Iterable[Item], size: int = BATCH_ROWS) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
