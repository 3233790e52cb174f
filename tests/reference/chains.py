"""A linear-chain CRF by enumeration."""

from itertools import pairwise, product


def is_valid_bio(tags):
    return all(not tag.startswith("I-") or before[2:] == tag[2:] for before, tag in pairwise(["O", *tags]))


def path_scores(names, scores, start, transitions):
    """The score of every valid path."""
    return {
        path: start[path[0]]
        + sum(scores[t, tag] for t, tag in enumerate(path))
        + sum(transitions[before, tag] for before, tag in pairwise(path))
        for path in product(range(len(names)), repeat=len(scores))
        if is_valid_bio([names[tag] for tag in path])
    }
