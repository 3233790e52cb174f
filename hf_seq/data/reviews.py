"""Generated one-line reviews, whose verdict hangs on negation and on what follows "but"."""

import random
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datasets import Dataset

ASPECTS = "the plot|the acting|the music|the ending|the script|the cast|the pace|the camera work".split("|")
VERDICTS = {
    "negative": "dull awful clumsy weak tiresome flat messy poor".split(),
    "positive": "great superb clever strong delightful lively elegant good".split(),
}
OPENINGS = ["", "", "I thought ", "Honestly, ", "For me ", "My friends say "]


def generate_reviews(count: int, seed: int | str = 0) -> "Dataset":
    """With the columns `text` and `label`."""
    from datasets import Dataset

    rng, rows = random.Random(seed), []
    for _ in range(count):
        label, other = rng.sample(list(VERDICTS), 2)
        text = _clause(rng, label, other)
        if rng.random() < 0.5:
            text = f"{_clause(rng, other, label)}, but {text}"
        text = rng.choice(OPENINGS) + text + rng.choice(("", ".", "!"))
        rows.append({"text": text[0].upper() + text[1:], "label": label})
    return Dataset.from_list(rows)


def _clause(rng: random.Random, verdict: str, opposite: str) -> str:
    is_negated = rng.random() < 0.3
    degree = "not " if is_negated else rng.choice(("", "", "very ", "rather "))
    adjective = rng.choice(VERDICTS[opposite if is_negated else verdict])
    return f"{rng.choice(ASPECTS)} {rng.choice(('is', 'was'))} {degree}{adjective}"
