import random

import numpy as np

from .base import Measures
from .distances import on_plane
from .instance import Instance
from .plane import AreaProblem, argsort_distinct, cross
from .predicates import to_integer_points
from .triangulation import is_delaunay, triangulate

STRIP_SHARE, CLUSTER_SHARE = 0.15, 0.15
MAX_ASPECT = 50


class Delaunay(AreaProblem):
    name = "delaunay"

    def solve(self, instance: Instance, quickly: bool = False) -> np.ndarray:
        points = on_plane(instance)
        order = argsort_distinct(points)
        return order[np.ravel(triangulate(to_integer_points(points[order])))]

    def is_solution(self, instance: Instance, indices: np.ndarray) -> bool:
        points = on_plane(instance)
        distinct_points, ranks = np.unique(points[:, 0] + 1j * points[:, 1], return_inverse=True)
        integer_points = to_integer_points(np.stack([distinct_points.real, distinct_points.imag], axis=1))
        return is_delaunay(integer_points, ranks[indices].reshape(-1, 3).tolist())

    def reshape(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Real points are often in strips or clusters, whose triangles a uniform square does not teach."""
        kind = rng.random()
        if kind < STRIP_SHARE:
            return points * (1, MAX_ASPECT ** -rng.random())
        if kind < STRIP_SHARE + CLUSTER_SHARE:
            centres = points[rng.integers(min(len(points), int(rng.integers(2, 7))), size=len(points))]
            return centres + rng.normal(size=points.shape) * 0.2 * 20 ** -rng.random()
        return points

    def easiest_order(self, points: np.ndarray, labels: np.ndarray, rng: random.Random) -> np.ndarray:
        """A sweep from the left: each point's triangles to its right, fanning upward, each counter-clockwise."""
        triples = labels.reshape(-1, 3)
        ranks = np.lexsort(points.T[::-1]).argsort()
        triples = np.take_along_axis(triples, ranks[triples].argsort(1), 1)
        spokes = points[triples[:, 1:]] - points[triples[:, :1]]
        triples = np.where(cross(spokes[:, :1], spokes[:, 1:]) < 0, triples[:, [0, 2, 1]], triples)
        return triples[np.lexsort([np.arctan2(spokes[..., 1], spokes[..., 0]).min(1), ranks[triples[:, 0]]])].ravel()

    def usual_order(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Increasing triples, in the order of their incentres."""
        triples = np.sort(labels.reshape(-1, 3))
        corners = points[triples]
        opposite = np.linalg.norm(corners[:, [1, 2, 0]] - corners[:, [2, 0, 1]], axis=2, keepdims=True)
        incentres = (opposite * corners).sum(1) / opposite.sum(1).clip(min=np.finfo(float).tiny)
        return triples[np.lexsort(incentres.T[::-1])].ravel()

    def measure(self, instance: Instance, answer: np.ndarray, truth: np.ndarray) -> Measures:
        found, wanted = (set(map(tuple, own.reshape(-1, 3).tolist())) for own in (answer, truth))
        coverage = len(found & wanted) / (max(len(answer), len(truth)) // 3)
        # Cocircular points have several Delaunay triangulations.
        if coverage < 1 and self.is_solution(instance, answer) and self.is_solution(instance, truth):
            coverage = 1.0
        return {"accuracy": float(coverage == 1), "triangle_coverage": coverage}
