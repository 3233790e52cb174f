"""One step of an NSE's memory and write LSTM on the CPU, forward and backward, for each row still running.

The backward pass keeps no copy of the memory for each step. It undoes each write, `M = (M' - z h) / (1 - z)`, which
magnifies rounding errors as a slot fades. So the forward pass logs a slot's value whenever it is about to fade below
`MIN_FADE` since it was last logged. The read weights of a step sum to 1, so about one slot a step is logged.
"""

from typing import Any, NamedTuple

import numpy as np

from .backends import viewing_kernel
from .kernel_math import ABSENT, copy, run_cell, softmax, tanh

MIN_FADE = 0.125
ZERO, ONE = np.float32(0), np.float32(1)


class Scan(NamedTuple):
    """Arrays are `(batch_size, ...)`. Several memories lie side by side, with their edges in `bounds`."""

    order: Any  # The rows, longest first.
    lengths: Any
    bounds: Any
    is_slot: Any
    queries: Any  # The read LSTM's outputs.
    memory: Any
    outputs: Any
    # These have a place for each step only if something reads them afterwards, and otherwise one or two.
    weights: Any
    fed: Any  # Each memory's read, then the previous output.
    gates: Any
    cells: Any  # Before each step, and after the last.
    # The log is empty without gradients.
    fade: Any
    logged: Any
    log_places: Any  # `step * num_slots + slot`
    log_sizes: Any


class Gradients(NamedTuple):
    outputs: Any
    weights: Any  # Has no steps if they have no gradient.
    memory: Any
    queries: Any
    gates: Any
    hidden: Any
    cell: Any
    read_weights: Any
    log_sizes: Any


@viewing_kernel
def forward_step(scan: Scan, step: int, input_gates: Any, products: Any, fed: Any) -> None:
    """Finish `step - 1` from its matrix `products`, and fill `fed` for those of `step`."""
    for place, row in enumerate(scan.order):
        writes, reads = 0 < step <= scan.lengths[row], step < scan.lengths[row]
        if writes:
            _run_cell(scan, row, step - 1, input_gates[row, step - 1], products[place])
        if writes or reads:
            _write_and_score(scan, row, step, reads)
        if reads:
            _read(scan, row, step, fed[place])


@viewing_kernel
def _run_cell(scan: Scan, row: int, step: int, inputs: Any, products: Any) -> None:
    gates, output = scan.gates[row, step % scan.gates.shape[1]], scan.outputs[row, step]
    old, new = scan.cells[row, step % scan.cells.shape[1]], scan.cells[row, (step + 1) % scan.cells.shape[1]]
    run_cell(inputs, products, gates, old, new, output)


@viewing_kernel
def _write_and_score(scan: Scan, row: int, step: int, reads: bool) -> None:
    """The write of `step - 1`, and if it `reads` the scores of `step`, in one pass over the memory."""
    memory, is_slot, fade, logged = scan.memory[row], scan.is_slot[row], scan.fade[row], scan.logged[row]
    output, query, places = scan.outputs[row, step - 1], scan.queries[row, step * reads], scan.weights.shape[1]
    written, scores = scan.weights[row, (step - 1) % places], scan.weights[row, step % places]
    count = scan.log_sizes[row]
    for slot in range(len(memory)):
        weight, score = written[slot] if step else ZERO, ZERO
        if weight != 0:
            fade[slot] *= ONE - weight
            if fade[slot] < MIN_FADE and count < len(logged):
                copy(memory[slot], logged[count])
                fade[slot], scan.log_places[row, count] = ONE, (step - 1) * len(memory) + slot
                count += 1
            for unit in range(len(output)):
                memory[slot, unit] = value = memory[slot, unit] + weight * (output[unit] - memory[slot, unit])
                score += query[unit] * value
        elif is_slot[slot]:
            for unit in range(len(output)):
                score += query[unit] * memory[slot, unit]
        if reads:
            scores[slot] = score if is_slot[slot] else ABSENT
    scan.log_sizes[row] = count


@viewing_kernel
def _read(scan: Scan, row: int, step: int, fed: Any) -> None:
    weights, size = scan.weights[row, step % scan.weights.shape[1]], scan.queries.shape[2]
    for which in range(len(scan.bounds) - 1):
        first, after = scan.bounds[which], scan.bounds[which + 1]
        softmax(weights[first:after])
        _mix(weights[first:after], scan.memory[row, first:after], fed[which * size : (which + 1) * size])
    if step:
        copy(scan.outputs[row, step - 1], fed[len(fed) - size :])
    copy(fed, scan.fed[row, step % scan.fed.shape[1]])


@viewing_kernel
def _mix(weights: Any, slots: Any, read: Any) -> None:
    """`read = weights @ slots`. Four slots at a time share each store."""
    read[:], whole = 0, len(weights) - len(weights) % 4
    for slot in range(0, whole, 4):
        a, b, c, d = weights[slot], weights[slot + 1], weights[slot + 2], weights[slot + 3]
        if a + b + c + d != 0:
            for unit in range(len(read)):
                half = a * slots[slot, unit] + b * slots[slot + 1, unit]
                read[unit] += half + c * slots[slot + 2, unit] + d * slots[slot + 3, unit]
    for slot in range(whole, len(weights)):
        for unit in range(len(read)):
            read[unit] += weights[slot] * slots[slot, unit]


@viewing_kernel
def backward_step(scan: Scan, gradients: Gradients, step: int, for_fed: Any, for_gates: Any) -> None:
    """Finish `step` from the gradient of what it was fed, and fill `for_gates` for `step - 1`."""
    for place, row in enumerate(scan.order):
        if step < scan.lengths[row]:
            _undo_read(scan, gradients, row, step, for_fed[place])
        if 0 < step <= scan.lengths[row]:
            _undo_write(scan, gradients, row, step - 1)
            _undo_cell(scan, gradients, row, step - 1, for_gates[place])


@viewing_kernel
def _undo_write(scan: Scan, gradients: Gradients, row: int, step: int) -> None:
    memory, output, weights, logged = (
        scan.memory[row],
        scan.outputs[row, step],
        scan.weights[row, step],
        scan.logged[row],
    )
    for_memory, for_output, for_weights = gradients.memory[row], gradients.hidden[row], gradients.read_weights[row]
    size, count = len(output), gradients.log_sizes[row]
    for unit in range(size):
        for_output[unit] += gradients.outputs[row, step, unit]
    while count and scan.log_places[row, count - 1] >= step * len(weights):
        count -= 1
    end, gradients.log_sizes[row] = gradients.log_sizes[row], count
    # Going through the slots backwards would keep the inner loops from being vectorised.
    for slot in range(len(weights)):
        weight = weights[slot]
        if weight != 0:
            if count < end and scan.log_places[row, count] == step * len(weights) + slot:
                copy(logged[count], memory[slot])
                count += 1
            else:
                odds = weight / (ONE - weight)
                for unit in range(size):
                    memory[slot, unit] += odds * (memory[slot, unit] - output[unit])
            for_weight = gradients.weights[row, step, slot] if gradients.weights.shape[1] else ZERO
            for unit in range(size):
                for_weight += for_memory[slot, unit] * (output[unit] - memory[slot, unit])
            for unit in range(size):
                for_output[unit] += weight * for_memory[slot, unit]
                for_memory[slot, unit] *= ONE - weight
            for_weights[slot] = for_weight


@viewing_kernel
def _undo_cell(scan: Scan, gradients: Gradients, row: int, step: int, for_gates: Any) -> None:
    gates, old, new = scan.gates[row, step], scan.cells[row, step], scan.cells[row, step + 1]
    for_output, for_cell, size = gradients.hidden[row], gradients.cell[row], len(old)
    admit, keep, fresh, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    for_admit, for_keep = for_gates[:size], for_gates[size : 2 * size]
    for_fresh, for_show = for_gates[2 * size : 3 * size], for_gates[3 * size :]
    for unit in range(size):
        squashed = tanh(new[unit])
        for_show[unit] = for_output[unit] * squashed * show[unit] * (ONE - show[unit])
        for_cell[unit] += for_output[unit] * show[unit] * (ONE - squashed * squashed)
    for unit in range(size):
        for_admit[unit] = for_cell[unit] * fresh[unit] * admit[unit] * (ONE - admit[unit])
        for_fresh[unit] = for_cell[unit] * admit[unit] * (ONE - fresh[unit] * fresh[unit])
    for unit in range(size):
        for_keep[unit] = for_cell[unit] * old[unit] * keep[unit] * (ONE - keep[unit])
        for_cell[unit] *= keep[unit]
    copy(for_gates, gradients.gates[row, step])


@viewing_kernel
def _undo_read(scan: Scan, gradients: Gradients, row: int, step: int, for_fed: Any) -> None:
    memory, query, weights = scan.memory[row], scan.queries[row, step], scan.weights[row, step]
    for_memory, for_query, for_weights = (
        gradients.memory[row],
        gradients.queries[row, step],
        gradients.read_weights[row],
    )
    size = len(query)
    for which in range(len(scan.bounds) - 1):
        slots, mean = range(scan.bounds[which], scan.bounds[which + 1]), ZERO
        for_read = for_fed[which * size : (which + 1) * size]
        for slot in slots:
            if weights[slot] != 0:
                for_weight = for_weights[slot]
                for unit in range(size):
                    for_weight += for_read[unit] * memory[slot, unit]
                for_weights[slot] = for_weight
                mean += weights[slot] * for_weight
        for slot in slots:
            weight = weights[slot]
            if weight != 0:
                for_score = weight * (for_weights[slot] - mean)
                for unit in range(size):
                    for_query[unit] += for_score * memory[slot, unit]
                    for_memory[slot, unit] += weight * for_read[unit] + for_score * query[unit]
    copy(for_fed[len(for_fed) - size :], gradients.hidden[row])
