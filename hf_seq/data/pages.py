"""Generated pages of text boxes, to learn a reading order from."""

import random
from typing import TYPE_CHECKING

import numpy as np

from hf_seq.problems import Instance

from .point_sets import to_dataset

if TYPE_CHECKING:
    from datasets import Dataset

LEFT, RIGHT, GUTTER = 50, 545, 20  # In points, on A4 paper.
BODY_TOP, BODY_BOTTOM = 50, 770

Box = tuple[float, float, float, float]


def generate_pages(count: int, seed: int | str = 0) -> "Dataset":
    """Each page's boxes, as left, top, right and bottom in no order, with the order to read them in as labels."""
    rng, pages = random.Random(seed), []
    for _ in range(count):
        boxes = _page(rng)
        listed = rng.sample(range(len(boxes)), len(boxes))
        pages.append(Instance(np.round(boxes, 1)[listed], np.argsort(listed)))
    return to_dataset(pages)


def _page(rng: random.Random) -> list[Box]:
    """Up to three bands, each of one to three columns; a heading across the page opens every band but the first."""
    boxes: list[Box] = []
    bands = rng.choice((1, 1, 2, 2, 3))
    cuts = [BODY_TOP + (BODY_BOTTOM - BODY_TOP) * (band + rng.uniform(-0.2, 0.2)) / bands for band in range(1, bands)]
    for band, (top, bottom) in enumerate(zip([BODY_TOP, *cuts], [*cuts, BODY_BOTTOM], strict=True)):
        if band or rng.random() < 0.7:
            inset, height = rng.uniform(0, 70), rng.uniform(14, 36)
            boxes.append((LEFT + inset, top, RIGHT - inset, top + height))
            top += height + 10
        columns = rng.choice((1, 2, 2, 3))
        width = (RIGHT - LEFT + GUTTER) / columns
        for column in range(columns):
            boxes += _paragraphs(rng, LEFT + column * width, LEFT + (column + 1) * width - GUTTER, top, bottom - 10)
    if rng.random() < 0.5:
        boxes.append((288, 790, 308, 802))  # The page number.
    return boxes


def _paragraphs(rng: random.Random, left: float, right: float, top: float, bottom: float) -> list[Box]:
    boxes: list[Box] = []
    while bottom - top > 20:
        end = min(top + rng.uniform(25, 220), bottom)
        boxes.append((left + rng.uniform(-3, 3), top + rng.uniform(-2, 2), right - rng.uniform(0, 15), end))
        top = end + rng.uniform(6, 14)
    return boxes
