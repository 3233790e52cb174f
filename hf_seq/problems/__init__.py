"""Each problem's rules, apart from any network: how to solve, check and score an instance."""

from hf_seq.errors import InputError

from .base import Problem
from .delaunay import Delaunay
from .hull import ConvexHull
from .instance import Instance
from .sorting import Sorting
from .tsp import TravellingSalesman

__all__ = ["Instance", "Problem", "find_problem"]

SOLVABLE = {
    problem.name: problem
    for problem in (
        TravellingSalesman("tour", 2),
        ConvexHull("ring", 2),
        Delaunay("triples", 2),
        Sorting("permutation", 1),
    )
}


def find_problem(name: str, structure: str = "selection", width: int | None = None) -> Problem:
    """Only the user's own items, `pointer`, have a choice of `structure` and `width`."""
    if name != Problem.name and name not in SOLVABLE:
        raise InputError(f"The problem must be {', '.join(SOLVABLE)} or {Problem.name}, not {name}.")
    return SOLVABLE.get(name) or Problem(structure, width)
