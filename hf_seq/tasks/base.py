from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from torch.optim import Optimizer
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_seq.adversary import Adversary
from hf_seq.data.epochs import Examples
from hf_seq.data.options import ReadOptions
from hf_seq.data.sources import Split, find_splits
from hf_seq.errors import InputError
from hf_seq.models.hub_model import HubModel
from hf_seq.models.options import option_fields
from hf_seq.pipelines.batched import BatchedPipeline

if TYPE_CHECKING:
    from datasets import Dataset

Scores = dict[str, float | str]


@dataclass
class Setup:
    """What `Trainer` needs from a task."""

    model: HubModel
    tokenizer: PreTrainedTokenizerBase | None
    examples: Examples
    collator: Callable[[list[Any]], Any]
    adversary: Adversary | None = None
    optimizer: type[Optimizer] | None = None  # Used unless the user names one. It takes the options of `Muon`.
    even_batches: bool = False  # See `Epochs`.
    left_out: Sequence[tuple[str, str]] = ()  # The place of each example that is not trained on, and why.


class Task(ABC):
    """All that `train`, `predict` and `evaluate` know about a task."""

    name: ClassVar[str]
    model_class: ClassVar[type[HubModel]]
    config_class: ClassVar[type[PreTrainedConfig]]  # Its fields that carry a help text become flags.
    options_class: ClassVar[type]  # A dataclass of the task's other flags.
    reading_flags: ClassVar[tuple[str, ...]]  # The fields of `ReadOptions` that its files can need.
    pipeline_class: ClassVar[type[BatchedPipeline]]
    hub_task: ClassVar[str]
    score_names: ClassVar[dict[str, str]]  # The scores that a card shows, with their titles.
    selection_score: ClassVar[str]  # The validation score that picks the best checkpoint.
    generated_data: ClassVar[str]  # What `generate` makes, in words.
    error_scores: ClassVar[tuple[str, ...]] = ()  # The scores of which less is better.
    plain_scores: ClassVar[tuple[str, ...]] = ()  # The scores that are no fractions, and not shown as percentages.
    plain_digits: ClassVar[int] = 3
    template: ClassVar[str]  # The card's, in `templates`.
    output_formats: ClassVar[dict[str, Callable[[Any, Any], str]]] = {}  # Besides JSON: input, answer -> text.
    exports_to_onnx: ClassVar[bool] = False
    plot: Callable[[Any, Any, Any, Path], None] | None = None  # Draws for a pipeline an input and its answer.

    def owns(self, config: PreTrainedConfig) -> bool:
        return config.model_type == self.config_class.model_type

    def find(self, source: str, role: str, options: ReadOptions) -> dict[str, Split]:
        return find_splits(source, role)

    def read_options(self, config: Any, given: ReadOptions) -> ReadOptions:
        """`given`, with what a trained model can tell about its files."""
        return given

    @abstractmethod
    def read(self, split: Split, options: ReadOptions) -> "Dataset": ...

    @abstractmethod
    def generate(self, options: Any, seed: int, roles: Sequence[str]) -> dict[str, "Dataset"]:
        """The splits for `roles`, when the user names no training data."""

    def labels_of(self, dataset: "Dataset") -> Iterable[Iterable[Hashable]]:
        """Each example's labels, which a hold-out must leave in the training set."""
        return [()] * len(dataset)

    def groups_of(self, dataset: "Dataset") -> Iterable[Hashable]:
        """Examples of one group are held out together."""
        return range(len(dataset))

    @abstractmethod
    def training_defaults(self, num_examples: int) -> dict[str, Any]:
        """`TrainingArguments` that suit this much data."""

    @abstractmethod
    def set_up(
        self, train: "Dataset", options: Any, model_options: dict[str, Any], start: BatchedPipeline | None
    ) -> Setup:
        """A new model, or the one in `start` adapted to `train`."""

    def finish(self, model: Any) -> None:  # noqa: B027
        """Bring a trained model into the form in which it is scored and saved."""

    def check(self, pipeline: BatchedPipeline, dataset: "Dataset") -> None:  # noqa: B027
        """Raise `InputError` for data that this model cannot be scored on, which reading alone could not tell."""

    @abstractmethod
    def evaluate(self, pipeline: BatchedPipeline, dataset: "Dataset") -> Scores: ...

    def validate(self, pipeline: BatchedPipeline, dataset: "Dataset") -> Scores:
        """The scores by which checkpoints are compared during training."""
        return self.evaluate(pipeline, dataset)

    @abstractmethod
    def read_inputs(self, pipeline: BatchedPipeline, path: Path | None, options: ReadOptions) -> Iterator[list[Any]]:
        """Batches of pipeline inputs from a file, or from standard input."""

    @abstractmethod
    def show(self, answer: Any) -> str:
        """An answer, for a person at a terminal."""

    @abstractmethod
    def card_details(self, pipeline: BatchedPipeline, splits: dict[str, "Dataset"]) -> dict[str, Any]:
        """What the template needs beyond the run's results."""


def config_fields(config_class: Any, given: dict[str, Any], saved: Any, changeable: Collection[str]) -> dict[str, Any]:
    """The options `given`, over those of the config `saved` with a checkpoint, if there is one."""
    names = [option.name for option in option_fields(config_class)]
    if unknown := given.keys() - set(names):
        raise InputError(f"Unknown model options: {', '.join(sorted(unknown))}.")
    if saved is None:
        return dict(given)
    for name in given.keys() - set(changeable):
        if given[name] != getattr(saved, name):
            raise InputError(f"The checkpoint has {name}={getattr(saved, name)}, which fine-tuning cannot change.")
    return {name: getattr(saved, name) for name in names} | given


def without_shares(options: Any, *shares: str) -> dict[str, Any]:
    """`options` as keywords, less those that are `shares` of something, which are checked."""
    keywords = asdict(options)
    for name in shares:
        if not 0 <= (share := keywords.pop(name)) <= 1:
            raise InputError(f"--{name} must be from 0 to 1, not {share}.")
    return keywords
