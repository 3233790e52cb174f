"""Exact construction and verification of Delaunay triangulations, in O(n log n) time.

The points must be distinct, sorted lexicographically, and not all collinear.
"""

from collections.abc import Iterable, Sequence

from .monotone_chain import find_hull_boundary
from .predicates import IntegerPoint, compute_orientation, is_in_circle

Rotation = list[dict[int, int]]  # For each vertex, a map from each neighbour to the next one around that vertex.


def is_delaunay(points: Sequence[IntegerPoint], triangles: Iterable[Sequence[int]]) -> bool:
    """Return whether `triangles` tile the hull of `points`, use every point, and have empty circumcircles."""
    apexes: dict[tuple[int, int], int] = {}  # For each directed edge, the third vertex of the triangle to its left.
    for a, b, c in triangles:
        orientation = compute_orientation(points[a], points[b], points[c])
        if orientation < 0:
            b, c = c, b
        if orientation == 0 or (a, b) in apexes or (b, c) in apexes or (c, a) in apexes:
            return False
        apexes[a, b] = c
        apexes[b, c] = a
        apexes[c, a] = b
    if len(set(apexes.values())) < len(points):
        return False

    # In a tiling, all circumcircles are empty if each excludes the vertices of the adjacent triangles.
    unpaired_edges = set()
    for (start, end), apex in apexes.items():
        opposite = apexes.get((end, start))
        if opposite is None:
            unpaired_edges.add((start, end))
        elif start < end and is_in_circle(points[start], points[end], points[apex], points[opposite]):
            return False

    # Counter-clockwise triangles whose edges cancel, except for the hull's boundary, cover the hull exactly once.
    boundary = find_hull_boundary(points)
    return unpaired_edges == set(zip(boundary, boundary[1:] + boundary[:1], strict=True))


def triangulate(points: Sequence[IntegerPoint]) -> list[tuple[int, int, int]]:
    """Return the counter-clockwise triangles of a Delaunay triangulation of `points`."""
    graph = _DelaunayGraph(points)
    graph.build(0, len(points) - 1)
    triangles = []
    for a, neighbours in enumerate(graph.counter_clockwise):
        for b, c in neighbours.items():
            if a < b and a < c and compute_orientation(points[a], points[b], points[c]) > 0:
                triangles.append((a, b, c))
    return triangles


class _DelaunayGraph:
    """The divide-and-conquer algorithm of Guibas and Stolfi (1985), on circular lists of neighbours."""

    def __init__(self, points: Sequence[IntegerPoint]) -> None:
        self.points = points
        self.counter_clockwise: Rotation = [{} for _ in points]
        self.clockwise: Rotation = [{} for _ in points]

    def build(self, first: int, last: int) -> tuple[int, int]:
        """Triangulate the points from `first` to `last`, inclusive.

        Returns:
            On their hull's counter-clockwise boundary, the successor of `first` and the predecessor of `last`.
        """
        if last - first < 3:
            return self._build_leaf(first, last)
        middle = (first + last) // 2
        first_successor, left_predecessor = self.build(first, middle)
        right_successor, last_predecessor = self.build(middle + 1, last)
        left, right = self._add_lower_tangent(middle, left_predecessor, middle + 1, right_successor)
        self._merge_halves(left, right)
        return right if left == first else first_successor, left if right == last else last_predecessor

    def _build_leaf(self, first: int, last: int) -> tuple[int, int]:
        """Connect two or three points. The order of up to two neighbours is the same in both directions."""
        middle = first + 1
        orientation = compute_orientation(self.points[first], self.points[middle], self.points[last])
        vertices = range(first, last + 1)
        for vertex in vertices:
            neighbours = [other for other in vertices if other != vertex and (orientation or abs(other - vertex) == 1)]
            self.counter_clockwise[vertex] = {neighbours[0]: neighbours[-1], neighbours[-1]: neighbours[0]}
            self.clockwise[vertex] = self.counter_clockwise[vertex].copy()
        return (last, first) if orientation < 0 else (middle, last - 1)

    def _add_lower_tangent(self, left: int, predecessor: int, right: int, successor: int) -> tuple[int, int]:
        """Walk down the facing sides of two hulls, add their lower common tangent, and return its endpoints."""
        points = self.points
        while True:
            if compute_orientation(points[left], points[predecessor], points[right]) > 0:
                left, predecessor = predecessor, self.clockwise[predecessor][left]
            elif compute_orientation(points[right], points[successor], points[left]) < 0:
                right, successor = successor, self.counter_clockwise[successor][right]
            else:
                self._add_edge(left, right, predecessor, successor)
                return left, right

    def _merge_halves(self, left: int, right: int) -> None:
        """Add the edges between two triangulations, upward from their lower tangent."""
        points = self.points
        while True:
            left_candidate = self._find_candidate(left, right, left, self.counter_clockwise)
            right_candidate = self._find_candidate(left, right, right, self.clockwise)
            if right_candidate is not None and (
                left_candidate is None
                or is_in_circle(points[left], points[right], points[left_candidate], points[right_candidate])
            ):
                self._add_edge(left, right_candidate, right, right)
                right = right_candidate
            elif left_candidate is not None:
                self._add_edge(left_candidate, right, left, left)
                left = left_candidate
            else:
                return

    def _find_candidate(self, left: int, right: int, pivot: int, rotation: Rotation) -> int | None:
        """Return the neighbour of `pivot` that can form a triangle above the edge from `left` to `right`, if any.

        The edges of `pivot` that this triangle invalidates are removed.
        """
        points = self.points
        next_neighbours = rotation[pivot]
        candidate = next_neighbours[right if pivot == left else left]
        if compute_orientation(points[left], points[right], points[candidate]) <= 0:
            return None
        while is_in_circle(points[left], points[right], points[candidate], points[next_neighbours[candidate]]):
            following = next_neighbours[candidate]
            self._remove_neighbour(pivot, candidate)
            self._remove_neighbour(candidate, pivot)
            candidate = following
        return candidate

    def _add_edge(self, left: int, right: int, left_neighbour: int, right_neighbour: int) -> None:
        """Add an edge that is counter-clockwise of `left_neighbour` and clockwise of `right_neighbour`."""
        self._insert_neighbour(left, right, left_neighbour)
        self._insert_neighbour(right, left, self.clockwise[right][right_neighbour])

    def _insert_neighbour(self, vertex: int, neighbour: int, previous: int) -> None:
        counter_clockwise = self.counter_clockwise[vertex]
        clockwise = self.clockwise[vertex]
        following = counter_clockwise[previous]
        counter_clockwise[previous] = clockwise[following] = neighbour
        counter_clockwise[neighbour] = following
        clockwise[neighbour] = previous

    def _remove_neighbour(self, vertex: int, neighbour: int) -> None:
        following = self.counter_clockwise[vertex].pop(neighbour)
        previous = self.clockwise[vertex].pop(neighbour)
        self.counter_clockwise[vertex][previous] = following
        self.clockwise[vertex][following] = previous
