"""A linear-chain CRF. A path's score is `start[y_1] + sum_t scores[t, y_t] + sum_t transitions[y_{t-1}, y_t]`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .backends import check_shape, kernel, kernels_apply, viewing_kernel
from .bio import FORBIDDEN
from .index_checks import validate_indices
from .kernel_math import copy, largest
from .time_scan import State, scan_time_steps

LOWEST_LOGIT = -1e4  # Fits in half precision.
TIE_MARGIN = 1e-4
_LOWEST, _BELOW_ZERO = np.float32(LOWEST_LOGIT), np.float32(-TIE_MARGIN)


def crf_loss(scores: Tensor, tags: Tensor, mask: Tensor, start: Tensor, transitions: Tensor) -> Tensor:
    """Each row's `-log p(tags)`. A negative tag is unlabelled: every choice there counts.

    `scores` is `(batch_size, num_words, num_labels)`; `tags` and `mask` are `(batch_size, num_words)`.
    """
    # Double precision leaves the rescaled probabilities room for confident scores, and keeps denormals away.
    wide = scores.to(torch.float32 if scores.is_mps else torch.float64)
    if ((tags < 0) & mask).any():
        agrees = (tags[..., None] == torch.arange(scores.shape[-1], device=tags.device)) | (tags[..., None] < 0)
        labelled = log_partition(wide.masked_fill(~agrees, -math.inf), mask, start, transitions)
    else:
        path = tags.clamp(min=0)
        steps = torch.cat([start[path[:, :1]], transitions[path[:, :-1], path[:, 1:]]], dim=1)
        labelled = ((wide.gather(2, path[..., None])[..., 0] + steps) * mask).sum(1)
    return (log_partition(wide, mask, start, transitions) - labelled).clamp(min=0).to(start.dtype)


def log_partition(scores: Tensor, mask: Tensor, start: Tensor, transitions: Tensor) -> Tensor:
    """The forward algorithm on rescaled probabilities, which makes each step one matrix product."""
    peaks = scores.detach().amax(-1, keepdim=True)
    first, *later = (scores - peaks).exp().unbind(1)
    weights = transitions.to(scores.dtype).exp()
    tiny = torch.finfo(scores.dtype).tiny
    with torch.autocast(scores.device.type, enabled=False):
        forward = first * start.to(scores.dtype).exp()
        totals = [forward.sum(-1, keepdim=True) + tiny]
        for emitted in later:
            forward = (forward / totals[-1]) @ weights * emitted
            totals.append(forward.sum(-1, keepdim=True) + tiny)
    return ((torch.cat(totals, dim=1).log() + peaks[..., 0]) * mask).sum(1)


def max_marginals(scores: Tensor, lengths: Tensor, start: Tensor, transitions: Tensor, opening: Tensor) -> Tensor:
    """For each word and tag, the best score of a path through it, less that of the best path of all.

    The argmax is the Viterbi path. It stays one whole path under ties, since every other tag is held below 0.
    `start` and `transitions` include the BIO rules, of which `opening` is one.
    """
    if scores.dim() != 3 or scores.shape[1] == 0 or scores.shape[2] == 0:
        raise ValueError(
            "scores must have shape (batch_size, num_words, num_labels) with at least one word and one label, "
            f"got {tuple(scores.shape)}."
        )
    batch_size, num_words, num_labels = scores.shape
    check_shape("lengths", lengths, (batch_size,))
    check_shape("start", start, (num_labels,))
    check_shape("transitions", transitions, (num_labels, num_labels))
    check_shape("opening", opening, (num_labels,))
    lengths = validate_indices("lengths", lengths, num_words + 1)
    opening = validate_indices("opening", opening, num_labels)

    scores, start, transitions = (values.detach().float().contiguous() for values in (scores, start, transitions))
    if kernels_apply(scores):
        arrays = [tensor.numpy() for tensor in (scores, lengths, start, transitions, opening)]
        return torch.from_numpy(_max_marginals(*arrays))
    return _max_marginals_in_torch(scores, lengths, start, transitions)


def _max_marginals_in_torch(scores: Tensor, lengths: Tensor, start: Tensor, transitions: Tensor) -> Tensor:
    def step_backward(state: State, inputs: tuple[Tensor, ...]) -> tuple[State, Tensor]:
        (backward_scores,) = state
        word_scores, is_word = inputs
        best = (transitions + (word_scores + backward_scores)[:, None]).amax(2)
        return ((best - best.amax(1, keepdim=True)) * is_word,), backward_scores

    def step_forward(state: State, inputs: tuple[Tensor, ...]) -> tuple[State, Tensor]:
        # `path_transitions` are the scores of leaving the previous tag of the Viterbi path.
        forward_scores, path_transitions = state
        word_scores, backward_scores = inputs
        best_tag = (path_transitions + word_scores + backward_scores).argmax(1, keepdim=True)
        marginals = forward_scores + word_scores + backward_scores
        logits = (marginals - marginals.gather(1, best_tag)).clamp(LOWEST_LOGIT, -TIE_MARGIN)
        best = ((forward_scores + word_scores)[:, :, None] + transitions).amax(1)
        next_state = (best - best.amax(1, keepdim=True), transitions.index_select(0, best_tag[:, 0]))
        return next_state, logits.scatter(1, best_tag, 0.0)

    mask = (torch.arange(scores.shape[1], device=scores.device) < lengths[:, None])[..., None].to(scores.dtype)
    zeros = scores.new_zeros(scores.shape[0], scores.shape[2])
    backward_scores = scan_time_steps(step_backward, (zeros,), (scores.flip(1), mask.flip(1))).flip(1)
    return scan_time_steps(step_forward, (start + zeros, start + zeros), (scores, backward_scores)) * mask


@viewing_kernel
def _step_forward(reached: Any, leader: int, transitions: Any, ceiling: float, tags: Any, out: Any) -> None:
    """`out[j] = max_i reached[i] + transitions[i, j]`, given `reached <= reached[leader] = 0`.

    Most tags are so far behind that no transition, being at most `ceiling`, could help them. An I- tag is `bound`:
    only itself and its opener reach it. Any tag reaches a `free` one.
    """
    free, bound, opening = tags
    copy(transitions[leader], out)
    floor = ceiling
    for tag in free:
        floor = min(floor, out[tag])
    for source in range(len(out)):
        value = reached[source]
        if value + ceiling > floor and source != leader:
            for target in range(len(out)):
                out[target] = max(out[target], value + transitions[source, target])
    for tag in bound:
        opener = opening[tag]
        out[tag] = max(reached[tag] + transitions[tag, tag], reached[opener] + transitions[opener, tag])


@viewing_kernel
def _step_back(scores: Any, ahead: Any, transitions: Any, ceiling: float, tags: Any, out: Any) -> None:
    """`out[i] = max_j transitions[i, j] + scores[j] + ahead[j]`, less a constant, with the same short cuts."""
    (free, bound, opening), best, peak = tags, 0, np.float32(FORBIDDEN)
    for tag in free:
        if scores[tag] + ahead[tag] > peak:
            best, peak = tag, scores[tag] + ahead[tag]
    floor = ceiling
    for source in range(len(out)):
        out[source] = transitions[source, best]
        floor = min(floor, out[source])
    for tag in free:
        value = scores[tag] + ahead[tag] - peak
        if value + ceiling > floor and tag != best:
            for source in range(len(out)):
                out[source] = max(out[source], value + transitions[source, tag])
    for tag in bound:
        opener = opening[tag]
        value = scores[tag] + ahead[tag] - peak
        out[tag] = max(out[tag], value + transitions[tag, tag])
        out[opener] = max(out[opener], value + transitions[opener, tag])


@viewing_kernel
def _best_of_sum(first: Any, second: Any, sums: Any) -> Any:
    """Fills `sums`, and gives the place and value of the largest. Two passes are vectorised, as one would not be."""
    for tag in range(len(sums)):
        sums[tag] = first[tag] + second[tag]
    peak, best = largest(sums), 0
    while best + 1 < len(sums) and sums[best] < peak:
        best += 1
    return best, peak


@kernel
def _max_marginals(scores: Any, lengths: Any, start: Any, transitions: Any, opening: Any) -> Any:
    ceiling = largest(transitions.ravel())
    free = np.array([tag for tag in range(len(start)) if opening[tag] == tag], np.uint32)
    bound = np.array([tag for tag in range(len(start)) if opening[tag] != tag], np.uint32)
    tags = free, bound, opening.astype(np.uint32)
    logits = np.zeros(scores.shape, np.float32)
    behind, reached, rest, sums = np.empty_like(start), np.empty_like(start), np.empty_like(start), np.empty_like(start)
    for row, length in enumerate(lengths):
        for at in range(length - 1, 0, -1):
            _step_back(scores[row, at], logits[row, at], transitions, ceiling, tags, logits[row, at - 1])
        entering = start
        copy(start, behind)
        for at in range(length):
            own, ahead = scores[row, at], logits[row, at]
            leader, peak = _best_of_sum(behind, own, reached)
            for tag in range(len(start)):
                rest[tag] = own[tag] + ahead[tag]
            chosen, _ = _best_of_sum(entering, rest, sums)
            best = behind[chosen] + rest[chosen]
            for tag in range(len(start)):
                reached[tag] -= peak  # Shifted, so that long utterances keep their precision.
                ahead[tag] = min(max(behind[tag] + rest[tag] - best, _LOWEST), _BELOW_ZERO)
            ahead[chosen] = 0
            _step_forward(reached, leader, transitions, ceiling, tags, behind)
            entering = transitions[chosen]
    return logits
