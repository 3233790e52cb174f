import random
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache

import numpy as np

SHARE = 0.1
MAX_GROUPS = 2000
FEW_EXAMPLES = 20  # Scores on fewer are mostly chance.


def choose_holdout(labels: Iterable[Iterable[Hashable]], groups: Iterable[Hashable], seed: int) -> list[int]:
    """The examples of a seeded tenth of the groups. No label loses its last group to it."""
    # Hashes and shared sets keep the memory to a few bytes an example.
    _, firsts, inverse = np.unique(np.fromiter(map(hash, groups), np.int64), return_index=True, return_inverse=True)
    group_of, unite = firsts.argsort().argsort()[inverse], cache(frozenset.union)
    labels_of: list[frozenset[Hashable]] = [frozenset()] * len(firsts)
    for group, own in zip(group_of, labels, strict=True):
        labels_of[group] = unite(labels_of[group], frozenset(own))
    remaining = Counter(label for own in labels_of for label in own)
    order = list(range(len(firsts)))
    random.Random(seed).shuffle(order)
    size, held = min(int(SHARE * len(order)), MAX_GROUPS), list[int]()
    for group in order:
        if len(held) < size and all(remaining[label] > 1 for label in labels_of[group]):
            remaining.subtract(labels_of[group])
            held.append(group)
    return np.flatnonzero(np.isin(group_of, held)).tolist()
