"""The definitions of a convex hull and a Delaunay triangulation, by brute force on fractions."""

import itertools
from fractions import Fraction


def to_fractions(points):
    return [(Fraction(x), Fraction(y)) for x, y in points]


def compute_cross_product(a, b, c):
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def compute_squared_distance(a, b):
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2


def list_sides(polygon):
    return list(zip(polygon, [*polygon[1:], polygon[0]], strict=True))


def is_left_of_all(start, end, points):
    return all(compute_cross_product(start, end, point) >= 0 for point in points)


def is_hull(points, ring):
    """Return whether `ring` runs once round the hull, counter-clockwise."""
    points = to_fractions(points)
    polygon = [points[index] for index in ring]
    return len(set(polygon)) == len(polygon) >= 3 and all(is_left_of_all(*side, points) for side in list_sides(polygon))


def has_empty_circumcircle(triangle, points):
    a, b, c = triangle
    divisor = 2 * compute_cross_product(a, b, c)
    b_squared = compute_squared_distance(a, b)
    c_squared = compute_squared_distance(a, c)
    centre_x = a[0] + ((c[1] - a[1]) * b_squared - (b[1] - a[1]) * c_squared) / divisor
    centre_y = a[1] + ((b[0] - a[0]) * c_squared - (c[0] - a[0]) * b_squared) / divisor
    squared_radius = compute_squared_distance((centre_x, centre_y), a)
    return all(compute_squared_distance((centre_x, centre_y), point) >= squared_radius for point in points)


def are_separated(triangle, other):
    """Return whether a side of one counter-clockwise triangle has all of the other to its right."""
    return any(is_left_of_all(end, start, other) for start, end in list_sides(triangle)) or any(
        is_left_of_all(end, start, triangle) for start, end in list_sides(other)
    )


def compute_double_hull_area(points):
    """Wrap the points from the lowest one, always turning to the rightmost and then farthest."""
    first = vertex = min(points)
    area = 0
    while True:
        following = next(point for point in points if point != vertex)
        for point in points:
            turn = compute_cross_product(vertex, following, point)
            is_farther = compute_squared_distance(vertex, point) > compute_squared_distance(vertex, following)
            if turn < 0 or (turn == 0 and is_farther):
                following = point
        area += compute_cross_product(first, vertex, following)
        vertex = following
        if vertex == first:
            return area


def is_delaunay_triangulation(points, triples):
    """Return whether `triples` have empty circumcircles, do not overlap, and have the hull's area."""
    points = to_fractions(points)
    triangles = [[points[index] for index in triple] for triple in triples]
    areas = [compute_cross_product(*triangle) for triangle in triangles]
    triangles = [triangle if area > 0 else triangle[::-1] for triangle, area in zip(triangles, areas, strict=True)]
    if not all(areas) or sum(map(abs, areas)) != compute_double_hull_area(points):
        return False
    if not all(has_empty_circumcircle(triangle, points) for triangle in triangles):
        return False
    return all(are_separated(*pair) for pair in itertools.combinations(triangles, 2))
