"""The tagger's recurrences on the CPU, each over a row's own length and from a zero state.

Each step adds `recurrent @ y` to what its word drives. `y` is the last state `h`, or for Jordan
`softmax(output @ h + bias)`. An LSTM takes the sum as its gates, and the others its tanh as the new state.
Within a kernel, rows are held longest first, so that those still running are the first ones.
"""

from typing import Any

import numpy as np

from .backends import kernel, viewing_kernel
from .kernel_math import ABSENT, copy, multiply, run_cell, softmax, tanh

Rows = tuple[Any, Any, bool]  # Their order, longest first; their lengths; and whether they are read backwards.
LANES = 16  # A sum over a multiple of this many numbers has no slow remainder.


@kernel
def forward(driven: Any, places: Any, rows: Rows, recurrent: Any, output: Any, bias: Any, keep_fed: bool) -> Any:
    """The states, and each step's `y` if it is kept. `places` gives each word's row of `driven`."""
    (batch_size, num_words), width, is_jordan = places.shape, recurrent.shape[1], len(bias) > 0
    size = output.shape[1] if is_jordan else width
    (order, lengths, backwards), recurrent = rows, _widened(recurrent) if is_jordan else recurrent
    hidden, cells = np.zeros((batch_size, size), np.float32), np.zeros((2, batch_size, size), np.float32)
    fed = np.zeros((batch_size, recurrent.shape[1]), np.float32) if is_jordan else hidden
    products, gates = np.zeros((batch_size, len(recurrent)), np.float32), np.empty(len(recurrent), np.float32)
    states = np.zeros((batch_size, num_words, size), np.float32)
    kept = np.zeros((batch_size, num_words, width * keep_fed), np.float32)
    for step in range(num_words):
        running = _running(order, lengths, step)
        if step and is_jordan:
            multiply(hidden[: len(running)], output, fed)
            _choose_tags(fed[: len(running)], bias)
        if step:
            multiply(fed[: len(running)], recurrent, products)
        for place, row in enumerate(running):
            at = lengths[row] - 1 - step if backwards else step
            copy(fed[place, : kept.shape[2]], kept[row, at])
            source = places[row, at]
            if len(gates) > size:
                old, new = cells[step % 2, place], cells[1 - step % 2, place]
                run_cell(driven[source], products[place], gates, old, new, hidden[place])
            else:
                for unit in range(size):
                    hidden[place, unit] = tanh(driven[source, unit] + products[place, unit])
            copy(hidden[place], states[row, at])
    return states, kept


@kernel
def backward(for_states: Any, states: Any, fed: Any, rows: Rows, recurrent: Any, output: Any) -> Any:
    """For Elman and Jordan, with both matrices transposed: the gradients of `driven` and of the output's scores."""
    (batch_size, num_words, size), num_tags = states.shape, output.shape[1]
    (order, lengths, backwards), output = rows, _widened(output)
    for_driven, for_scores = np.zeros_like(states), np.zeros((batch_size, num_words, num_tags), np.float32)
    for_hidden, for_sums = np.zeros((batch_size, size), np.float32), np.zeros((batch_size, size), np.float32)
    for_fed = np.zeros((batch_size, output.shape[1]), np.float32) if num_tags else for_hidden
    for step in range(num_words - 1, -1, -1):
        running = _running(order, lengths, step)
        for place, row in enumerate(running):
            at = lengths[row] - 1 - step if backwards else step
            for unit in range(size):
                slope = np.float32(1) - states[row, at, unit] ** 2
                for_sums[place, unit] = (for_hidden[place, unit] + for_states[row, at, unit]) * slope
            copy(for_sums[place], for_driven[row, at])
        if step:
            multiply(for_sums[: len(running)], recurrent, for_fed)
        if step and num_tags:
            for place, row in enumerate(running):
                at, before = (lengths[row] - 1 - step, lengths[row] - step) if backwards else (step, step - 1)
                _undo_softmax(fed[row, at], for_fed[place], for_scores[row, before])
            multiply(for_fed[: len(running)], output, for_hidden)
    return for_driven, for_scores


@kernel
def _running(order: Any, lengths: Any, step: int) -> Any:
    count = 0
    while count < len(order) and lengths[order[count]] > step:
        count += 1
    return order[:count]


@kernel
def _widened(matrix: Any) -> Any:
    wide = np.zeros((len(matrix), -(-matrix.shape[1] // LANES) * LANES), np.float32)
    for row in range(len(matrix)):
        copy(matrix[row], wide[row])
    return wide


@viewing_kernel
def _choose_tags(rows: Any, bias: Any) -> None:
    for scores in rows:
        for tag in range(len(bias)):
            scores[tag] += bias[tag]
        scores[len(bias) :] = ABSENT
        softmax(scores)


@viewing_kernel
def _undo_softmax(shares: Any, gradient: Any, kept: Any) -> None:
    mean = np.float32(0)
    for tag in range(len(shares)):
        mean += shares[tag] * gradient[tag]
    for tag in range(len(shares)):
        gradient[tag] = kept[tag] = shares[tag] * (gradient[tag] - mean)


@kernel
def find_equals(rows: Any) -> Any:
    """The first of each kind of row, each row's kind, and the number of kinds, by a hash table."""
    table, count = np.full(2 * len(rows) + 1, -1), 0
    firsts, kinds = np.zeros(len(rows), np.int64), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        key = 0
        for column in range(rows.shape[1]):
            key += rows[row, column] * (2 * column + 1)
        slot = key % len(table)
        while table[slot] >= 0:
            first, difference = firsts[table[slot]], 0
            for column in range(rows.shape[1]):
                difference |= rows[row, column] ^ rows[first, column]
            if not difference:
                break
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            table[slot], firsts[count] = count, row
            count += 1
        kinds[row] = table[slot]
    return firsts, kinds, count
