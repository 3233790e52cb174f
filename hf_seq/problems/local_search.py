"""Tours by 2-opt and Or-opt, on any symmetric matrix of distances."""

import numpy as np

from hf_seq.models.backends import kernel
from hf_seq.models.kernel_math import copy

from .cancellation import raise_if_cancelled
from .distances import BLOCK_ROWS

NUM_NEIGHBOURS = 24
MAX_SEGMENT = 3  # The longest run of cities that Or-opt moves.
MAX_KICK_SEGMENT = 30  # A local kick is quick to repair.
KICKS_PER_CALL = 1024  # A kernel cannot be interrupted, so each call must be short.


def polish(distances: np.ndarray, tours: np.ndarray, kicks: int, seed: int = 0) -> np.ndarray:
    """Take each row of `tours` to a local optimum. Then kick the shortest, descend again and keep any gain."""
    size = check_distances(distances)
    tours = np.array(tours, np.int64, order="C")
    if tours.ndim != 2 or tours.shape[1] != size or not len(tours):
        raise ValueError(f"tours must have shape (num_tours, {size}) with num_tours > 0, got {tours.shape}.")
    if (np.sort(tours) != np.arange(size)).any():
        raise ValueError(f"Each row of tours must be a permutation of the indices 0 to {size - 1}.")
    if size < 4:
        return tours[0]
    neighbours = _find_neighbours(distances)
    # Smaller gains could be rounding errors, on which the search would cycle.
    min_gain = 1e-12 * distances.max()

    lengths = []
    for tour in tours:
        raise_if_cancelled()
        lengths.append(_optimize_tour(distances, neighbours, tour, min_gain))
    best_length = min(lengths)
    best_tour = tours[lengths.index(best_length)]

    # Small losses are accepted, ever fewer, so that the search can leave a deep local optimum.
    initial_slack = 0.5 * best_length / size
    current_tour = best_tour.copy()
    excess = 0.0
    rng = np.random.default_rng(seed)
    for first_kick in range(0, kicks, KICKS_PER_CALL):
        raise_if_cancelled()
        kick_indices = np.arange(first_kick, min(first_kick + KICKS_PER_CALL, kicks))
        slacks = initial_slack * (1 - kick_indices / kicks)
        draws = rng.random((len(slacks), 3))
        excess = _apply_kicks(distances, neighbours, current_tour, best_tour, excess, draws, slacks, min_gain)
    return best_tour


def check_distances(distances: np.ndarray) -> int:
    """Return the number of cities. Raise `ValueError` unless `distances` is a non-empty square matrix."""
    if distances.ndim != 2 or distances.shape[0] != distances.shape[1] or not distances.size:
        raise ValueError(f"distances must be a non-empty square matrix, got shape {distances.shape}.")
    return len(distances)


def greedy_tour(distances: np.ndarray) -> np.ndarray:
    """From the first city, always on to the nearest one not yet visited."""
    tour = np.arange(check_distances(distances))
    _order_by_nearest_neighbour(distances, tour)
    return tour


def _find_neighbours(distances: np.ndarray) -> np.ndarray:
    blocks = []
    for first in range(0, len(distances), BLOCK_ROWS):
        raise_if_cancelled()
        others = distances[first : first + BLOCK_ROWS].copy()
        np.fill_diagonal(others[:, first:], np.inf)
        blocks.append(np.argsort(others, axis=1)[:, : min(NUM_NEIGHBOURS, len(distances) - 1)].copy())
    return np.concatenate(blocks)


@kernel
def _order_by_nearest_neighbour(distances: np.ndarray, tour: np.ndarray) -> None:
    for step in range(1, len(tour)):
        nearest = step + distances[tour[step - 1]][tour[step:]].argmin()
        tour[step], tour[nearest] = tour[nearest], tour[step]


@kernel
def _optimize_tour(distances: np.ndarray, neighbours: np.ndarray, tour: np.ndarray, min_gain: float) -> float:
    """Take `tour` to a local optimum in place, and return its length."""
    size = len(tour)
    _descend(distances, neighbours, tour, _places(tour), tour.copy(), np.ones(size, np.bool_), size, min_gain)
    length = 0.0
    for step in range(size):
        length += distances[tour[step - 1], tour[step]]
    return length


@kernel
def _apply_kicks(
    distances: np.ndarray,
    neighbours: np.ndarray,
    tour: np.ndarray,
    best: np.ndarray,
    excess: float,
    draws: np.ndarray,
    slacks: np.ndarray,
    tiny: float,
) -> float:
    """Kick `tour` once for each row of `draws`, and update it and `best` in place.

    `excess` is the length of `tour` minus that of `best`. A kick is accepted if that stays within its entry in
    `slacks`. Returns the new `excess`.
    """
    size = len(distances)
    waiting, is_waiting = np.empty(size, np.int64), np.zeros(size, np.bool_)
    places = _places(tour)
    kept, kept_places = tour.copy(), places.copy()
    longest = min(MAX_KICK_SEGMENT, (size - 2) // 2)
    for kick in range(len(draws)):
        # Two neighbouring stretches change places: a (b..c) (d..e) f becomes a (d..e) (b..c) f.
        start = int(draws[kick, 0] * size)
        middle = start + 1 + int(draws[kick, 1] * longest)
        end = middle + 1 + int(draws[kick, 2] * longest)
        a, b, c = tour[start], tour[(start + 1) % size], tour[middle % size]
        d, e, f = tour[(middle + 1) % size], tour[end % size], tour[(end + 1) % size]
        change = distances[a, d] + distances[e, b] + distances[c, f]
        change -= distances[a, b] + distances[c, d] + distances[e, f]
        _move(tour, places, a, b, c, d, e, f, True)
        count = _wake(waiting, is_waiting, 0, (a, b, c, d, e, f))
        change -= _descend(distances, neighbours, tour, places, waiting, is_waiting, count, tiny)
        if excess + change <= slacks[kick] or change <= 0:
            excess += change
            copy(tour, kept)
            copy(places, kept_places)
            if excess < -tiny:
                copy(tour, best)
                excess = 0.0
        else:
            copy(kept, tour)
            copy(kept_places, places)
    return excess


@kernel
def _descend(
    distances: np.ndarray,
    neighbours: np.ndarray,
    tour: np.ndarray,
    places: np.ndarray,
    waiting: np.ndarray,
    is_waiting: np.ndarray,
    count: int,
    tiny: float,
) -> float:
    """Make improving moves around the `count` waiting cities until there are none. Returns the length saved."""
    size, saved = len(tour), 0.0
    while count:
        count -= 1
        b = waiting[count]
        is_waiting[b] = False
        gain = 0.0
        for way in (1, -1):
            a = _step(tour, places[b], -way)
            for rank in range(neighbours.shape[1]):
                e = neighbours[b, rank]
                opening = distances[a, b] - distances[b, e]
                if opening <= 0:
                    break
                # 2-opt: a b .. d e becomes a d .. b e.
                d = _step(tour, places[e], -way)
                gain = opening + distances[d, e] - distances[a, d]
                if gain > tiny and d != b:
                    _exchange(tour, places, a, b, d, e)
                    count = _wake(waiting, is_waiting, count, (a, b, d, e, a, b))
                    break
                # Or-opt: the run b..c leaves its place between a and d, for one between e and a neighbour f of e.
                ahead = (places[e] - places[b]) * way
                ahead += size * (ahead < 0)
                gain = 0.0
                for run in range(1, min(MAX_SEGMENT, ahead, size - 3) + 1):
                    c, d = _step(tour, places[b], way * (run - 1)), _step(tour, places[b], way * run)
                    for side in (1, -1):
                        f = _step(tour, places[e], way * side)
                        gain = opening + distances[c, d] - distances[a, d] + distances[e, f] - distances[c, f]
                        if gain > tiny and f != c:
                            _move(tour, places, a, b, c, d, e if side == 1 else f, f if side == 1 else e, side == 1)
                            count = _wake(waiting, is_waiting, count, (a, b, c, d, e, f))
                            break
                        gain = 0.0
                    if gain:
                        break
                if gain:
                    break
            if gain:
                break
        saved += gain
    return saved


@kernel
def _step(tour: np.ndarray, place: int, steps: int) -> int:
    """The city `steps` on from `place`. A negative index wraps by itself, and a remainder would be slow."""
    place += steps
    return tour[place - len(tour) * (place >= len(tour))]


@kernel
def _wake(waiting: np.ndarray, is_waiting: np.ndarray, count: int, cities: tuple[int, ...]) -> int:
    for city in cities:
        if not is_waiting[city]:
            waiting[count], is_waiting[city] = city, True
            count += 1
    return count


@kernel
def _places(tour: np.ndarray) -> np.ndarray:
    places = np.empty_like(tour)
    for place, city in enumerate(tour):
        places[city] = place
    return places


@kernel
def _move(tour: np.ndarray, places: np.ndarray, a: int, b: int, c: int, d: int, e: int, f: int, keep_way: bool) -> None:
    """a (b..c) d..e f becomes a d..e (c..b) f, or with `keep_way` a d..e (b..c) f."""
    _exchange(tour, places, a, b, e, f)
    _exchange(tour, places, a, e, d, c)
    if keep_way:
        _exchange(tour, places, e, c, b, f)


@kernel
def _exchange(tour: np.ndarray, places: np.ndarray, a: int, b: int, c: int, d: int) -> None:
    """a b..c d becomes a c..b d, whichever way round the array holds them, by reversing the shorter side."""
    size = len(tour)
    if _step(tour, places[a], 1) != b:
        a, b, c, d = d, c, b, a
    inside = places[c] - places[b]
    inside += 1 + size * (inside < 0)
    left, right = (places[b], places[c]) if 2 * inside <= size else (places[d], places[a])
    for _ in range(min(inside, size - inside) // 2):
        tour[left], tour[right] = tour[right], tour[left]
        places[tour[left]], places[tour[right]] = left, right
        left, right = (left + 1) * (left + 1 < size), right - 1 + size * (right == 0)
