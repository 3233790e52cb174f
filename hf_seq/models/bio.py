"""The BIO scheme as tensors: `I-x` may only follow `B-x` or `I-x`."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

FORBIDDEN = -1e9


class BioRules(NamedTuple):
    start: Tensor  # (num_labels,); 0 where a tag may open an utterance, else FORBIDDEN
    transitions: Tensor  # (num_labels, num_labels); likewise, from row to column
    opening: Tensor  # (num_labels,); B-x for I-x, any other tag for itself
    continuing: Tensor  # (num_labels,); I-x for B-x, any other tag for itself


def bio_rules(tags: tuple[str, ...], device: torch.device) -> BioRules:
    """An `I-x` with no `B-x` among the tags is left free, as are names outside the scheme."""
    if torch.compiler.is_exporting():  # The tensors of a trace have no data, and must stay out of the cache.
        return _build_rules(tags, device)
    return _get_cached_rules(tags, device)


def _build_rules(tags: tuple[str, ...], device: torch.device) -> BioRules:
    index = {tag: position for position, tag in enumerate(tags)}
    opening = [index.get("B" + tag[1:], own) if tag.startswith("I-") else own for own, tag in enumerate(tags)]
    continuing = [index.get("I" + tag[1:], own) if tag.startswith("B-") else own for own, tag in enumerate(tags)]
    # Tensors made in inference mode could not serve a later training step.
    with torch.inference_mode(False):
        opens = torch.tensor(opening, device=device)
        free = opens == torch.arange(len(tags), device=device)
        allowed = free | (opens[:, None] == opens)
        return BioRules(~free * FORBIDDEN, ~allowed * FORBIDDEN, opens, torch.tensor(continuing, device=device))


_get_cached_rules = lru_cache(maxsize=32)(_build_rules)


def repair_tags(tags: Tensor, rules: BioRules) -> Tensor:
    """Read an `I-x` that opens a span as `B-x`, as conlleval does. Negative entries are unlabelled and stay."""
    known = tags.clamp(min=0)
    breaks = (rules.transitions[known[:, :-1], known[:, 1:]] < 0) & (tags[:, :-1] >= 0)
    breaks = torch.cat([rules.start[known[:, :1]] < 0, breaks], dim=1)
    return torch.where(breaks & (tags >= 0), rules.opening[known], tags)
