"""The `pointing` pipeline: points or items in, indices out."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from hf_seq.data.options import ReadOptions
from hf_seq.data.point_files import read_inputs
from hf_seq.data.point_sets import DataCollatorForPointing
from hf_seq.data.point_tables import row_instance, table_instances
from hf_seq.errors import InputError, located
from hf_seq.problems import Instance, find_problem
from hf_seq.problems.distances import distance_matrix, on_plane, tour_length
from hf_seq.problems.instance import as_points
from hf_seq.problems.local_search import polish
from hf_seq.problems.tsp import default_kicks
from hf_seq.threads import map_in_threads

from .batched import BatchedPipeline

TOUR_SYMMETRIES = 8
UNPOLISHED_TOUR_BEAMS = 8
POLISHED_TOURS = 8
MAX_ROLLOUTS = 4096
MAX_KICKS = 10_000_000
ROLLOUTS_PER_CELL = 8  # Rollouts share their instance's encoding, so several weigh as much as one more point.


@dataclass(frozen=True)
class PointingOptions:
    num_beams: int | None = field(default=None, metadata={"help": "Beams for each start and symmetry."})
    num_samples: int | None = field(default=None, metadata={"help": "Samples for each start and symmetry."})
    num_starts: int | None = field(default=None, metadata={"help": "First points to try, from the likeliest on."})
    num_symmetries: int | None = field(default=None, metadata={"help": "Turned and mirrored copies to try."})
    polish: bool | None = field(
        default=None,
        metadata={"help": "Shorten tours by local search, and repair wrong hulls, triangulations and sorted orders."},
    )
    kicks: int | None = field(default=None, metadata={"help": "Rounds of polishing. Default: up to 100 a city."})
    seed: int = field(default=0, metadata={"help": "For the samples and the kicks."})

    def search(self) -> dict[str, int]:
        """The arguments for `generate`."""
        names = ("num_beams", "num_samples", "num_starts", "num_symmetries")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def count_rollouts(self) -> int:
        return math.prod(self.search().values())


class PointingPipeline(BatchedPipeline):
    """Takes points, a dictionary with `points`, or the path of a file with one instance; or many such.

    A tour is by default the best that can be had: the shortest of several rollouts, polished by local search.
    Every other answer is decoded greedily. A hull, a triangulation or a sorted order is then verified, and replaced
    by the exact solution if it is wrong; `repaired` says whether it was. `polish=False` returns the network's own.
    """

    options_class = PointingOptions
    max_batch_rows = 512
    max_batch_cells = 8192
    max_padding_cells = 1024

    def __init__(self, model: Any, tokenizer: None = None, **kwargs: Any) -> None:
        config = model.config
        self.problem = problem = find_problem(config.problem, config.structure, config.input_size)
        if (problem.structure, problem.width) != (config.structure, config.input_size):
            raise InputError(
                f"A {problem.name} model has structure {problem.structure} and input_size {problem.width}."
            )
        super().__init__(model, **kwargs)

    def is_one_input(self, inputs: Any) -> bool:
        if isinstance(inputs, Mapping | Instance | str | PathLike | Set) or not isinstance(inputs, Iterable):
            return True
        if hasattr(inputs, "columns"):
            return True
        depth, first = 0, cast(Any, inputs)
        while not isinstance(first, Mapping | str) and getattr(first, "ndim", None) != 0 and hasattr(first, "__len__"):
            if hasattr(first, "columns"):
                return False
            if not len(first):
                return getattr(inputs, "ndim", None) == 2
            depth, first = depth + 1, next(iter(first))
        if not isinstance(first, Number | torch.Tensor | None):
            return False
        # With one number to a point, a list of lists is many instances, unless it is a column.
        is_column = depth == 2 and (self.model.config.input_size > 1 or all(len(row) == 1 for row in inputs))
        return depth == 1 or is_column

    def encode(self, inputs: Sequence[Any]) -> tuple[list[tuple[Instance, np.ndarray, np.ndarray]], list[int]]:
        encoded = []
        for number, given in enumerate(inputs, start=1):
            instance = self._instance(given, f"Input {number}")
            with located(instance.name or f"Input {number}"):
                encoded.append((instance, *self.network_input(self.problem.check(instance.labelled(None)))))
        return encoded, [len(points) for _, points, _ in encoded]

    def network_input(self, instance: Instance) -> tuple[np.ndarray, np.ndarray]:
        points, indices = self.problem.network_input(instance)
        config = self.model.config
        if config.architecture.startswith("seq2seq") and len(points) != config.num_points:
            raise InputError(
                f"this seq2seq baseline was built for exactly {config.num_points} points, not {len(points)}."
            )
        return points, indices

    def _instance(self, given: Any, where: str) -> Instance:
        if isinstance(given, Instance):
            with located(where):
                return replace(given, points=as_points(given.points))
        if isinstance(given, Mapping):
            return row_instance(given, ReadOptions(), where)
        if isinstance(given, str | PathLike):
            found = [own for batch in read_inputs(Path(given), self.problem, ReadOptions()) for own in batch]
        elif self.problem.is_solvable and all(isinstance(name, str) for name in getattr(given, "columns", [0])):
            rows = ((f"{where}, row {at}", row) for at, row in enumerate(given.to_dict("records"), start=1))
            found = [own for _, own in table_instances(rows, self.problem.width, ReadOptions())]
        else:
            with located(where):
                return Instance(as_points(given))
        if len(found) != 1:
            raise InputError(f"{where} holds {len(found)} instances, not one. Read it with hf_seq.load_points.")
        return found[0]

    def resolve(self, **given: Any) -> PointingOptions:
        """`given`, checked, with the problem's defaults for the rest."""
        options = PointingOptions(**given)
        if min(options.search().values(), default=1) < 1 or options.count_rollouts() > MAX_ROLLOUTS:
            raise InputError(
                f"Beams, samples, starts and symmetries must multiply to a number from 1 to {MAX_ROLLOUTS}."
            )
        if not (0 <= (options.kicks or 0) <= MAX_KICKS and 0 <= options.seed < 2**32):
            raise InputError(f"The kicks must be from 0 to {MAX_KICKS:,}, and the seed from 0 to {2**32 - 1}.")
        if options.kicks and options.polish is False:
            raise InputError("Kicks are a part of polishing, which is turned off.")
        is_tsp = self.problem.name == "tsp"
        supports_polish = is_tsp or self.problem.is_verifiable
        if options.kicks and not is_tsp:
            raise InputError(f"kicks={options.kicks} requires a tsp model, got a {self.problem.name} model.")
        if options.polish and not supports_polish:
            raise InputError(
                f"polish=True requires a tsp, hull, delaunay or sort model, got a {self.problem.name} model."
            )
        if options.polish is None:
            options = replace(options, polish=supports_polish)
        if options.search() or not is_tsp:
            return options
        return replace(
            options, num_symmetries=TOUR_SYMMETRIES, num_beams=1 if options.polish else UNPOLISHED_TOUR_BEAMS
        )

    def batch_cells(self, **given: Any) -> int:
        options = self.resolve(**given)
        copies = options.num_symmetries or 1
        return self.max_batch_cells // max(copies, options.count_rollouts() // ROLLOUTS_PER_CELL)

    def preprocess(self, batch: Sequence[tuple[Instance, np.ndarray, np.ndarray]]) -> dict[str, Any]:
        return {"batch": batch, "tensors": DataCollatorForPointing()([{"points": own[1]} for own in batch])}

    def _forward(self, inputs: dict[str, Any], **given: Any) -> Any:
        options = self.resolve(**given)
        kept = min(POLISHED_TOURS, options.count_rollouts()) if self.problem.name == "tsp" else 1
        try:
            sequences = self.model.generate(
                **{name: tensor.to(self.device) for name, tensor in inputs["tensors"].items()},
                **options.search(),
                do_sample=options.num_samples is not None,
                num_return_sequences=kept,
                generator=torch.Generator(self.device).manual_seed(options.seed),
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        return inputs["batch"], sequences.unflatten(0, (len(inputs["batch"]), kept)).cpu().numpy(), options

    def postprocess(self, outputs: Any) -> list[dict[str, Any]]:
        batch, sequences, options = outputs

        def describe(row: int) -> dict[str, Any]:
            (instance, _, indices), rollouts = batch[row], sequences[row]
            return self._describe(instance, indices[rollouts[:, rollouts[0] >= 0]], options)

        uses_threads = options.polish and self.problem.searches
        return list((map_in_threads if uses_threads else map)(describe, range(len(batch))))

    def _describe(self, instance: Instance, rollouts: np.ndarray, options: PointingOptions) -> dict[str, Any]:
        # The model ranks tours by plain distance, which is not every instance's metric.
        best = min(rollouts, key=lambda tour: tour_length(instance, tour)) if len(rollouts) > 1 else rollouts[0]
        extras: dict[str, Any] = {} if instance.name is None else {"name": instance.name}
        if options.polish and self.problem.is_verifiable:
            extras["repaired"] = not self.problem.is_solution(instance, best)
            if extras["repaired"]:
                best = self.problem.solve(instance)
        elif options.polish:
            extras["network_length"] = tour_length(instance, best)
            kicks = default_kicks(len(best)) if options.kicks is None else options.kicks
            best = polish(distance_matrix(instance), rollouts, kicks, options.seed)
        answer = self.problem.describe(instance, self.problem.usual_order(on_plane(instance), best))
        if instance.point_names is not None:
            extras["point_names"] = np.array(instance.point_names, object)[np.array(answer["indices"], int)].tolist()
        return answer | extras

    def attend(self, given: Any) -> tuple[np.ndarray, np.ndarray]:
        """The network's greedy choices for one input, and at each step its probabilities for the end and each point."""
        encoded, _ = self.encode([given])
        instance, _, indices = encoded[0]
        tensors = {name: tensor.to(self.device) for name, tensor in self.preprocess(encoded)["tensors"].items()}
        with torch.inference_mode():
            choices = self.model.generate(**tensors)
            logits = self.model(**tensors, labels=choices).logits[0]
        attention = np.zeros((len(logits), 1 + len(instance.points)), np.float32)
        attention[:, [0, *indices + 1]] = logits.softmax(-1).cpu().numpy()
        return indices[choices[0].cpu().numpy()], attention
