import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Sampler
from transformers import IntervalStrategy, PrinterCallback, ProgressCallback, Trainer, TrainingArguments
from transformers.trainer import TRAINING_ARGS_NAME

from .allocator import trim_heap
from .averaging import WeightAverage
from .callbacks import ProgressBar, SaveOnSignal
from .data.epochs import Epochs, Shares
from .errors import InputError
from .models.hub_model import IGNORED
from .output_directory import OutputDirectory
from .processes import from_first
from .tasks.base import Scores, Setup

MAX_LOSS_GROWTH = 50
MIN_LOSS_SCALE = 1e-4  # Reached after 30 consecutive overflows from the fp16 scaler's initial scale.


class RestOfEpoch(Sampler[int]):
    """Positions from wherever the trainer stands, so that resuming skips nothing by hand."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return len(self.trainer.train_dataset)

    def __iter__(self) -> Iterator[int]:
        state, size = self.trainer.state, len(self)
        start = state.global_step * self.trainer.args.gradient_accumulation_steps
        # Resumed at its last step, Trainer would take one more.
        return iter(range(start, start - start % size + size) if state.global_step < state.max_steps else ())


class TaskTrainer(Trainer):
    """`Trainer` with batches built by length, exact resuming, and validation through the task's own scoring."""

    def __init__(
        self,
        setup: Setup,
        args: TrainingArguments,
        directory: OutputDirectory,
        validate: Callable[[], Scores],
        averaging: float,
    ) -> None:
        options = {"lr": args.learning_rate, "betas": (args.adam_beta1, args.adam_beta2), "eps": args.adam_epsilon}
        options["update_dtype"] = torch.bfloat16 if args.bf16 else torch.float32
        steps, rank, count = args.gradient_accumulation_steps, args.process_index, args.world_size
        epochs = Epochs(setup.examples, args.train_batch_size * steps * count, args.data_seed, setup.even_batches)
        if args.eval_strategy == "epoch":
            # An epoch's own validation comes after its last checkpoint, and resuming would pass over it.
            args.eval_strategy, args.eval_steps = IntervalStrategy.STEPS, len(epochs)
        super().__init__(
            model=setup.model,
            args=args,
            train_dataset=Shares(epochs, setup.collator, steps, rank, count),
            eval_dataset=[],
            processing_class=setup.tokenizer,
            optimizer_cls_and_kwargs=setup.optimizer and (setup.optimizer, options),
        )
        if rank:
            torch.manual_seed(args.seed + (rank << 24))  # Dropout and sampled tours differ between processes.
        self.validate, self.adversary, self.directory = validate, setup.adversary, directory
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.average, self.progress = WeightAverage(self.model, averaging), ProgressBar()
        self.stopper = SaveOnSignal(self.accelerator)
        for callback in (self.average, self.progress, self.stopper):
            self.add_callback(callback)

    def train_to_best(self, checkpoint: Path | None) -> None:
        """Train, from `checkpoint` if there is one, and leave the model with its best validated weights."""
        self._clock = time.monotonic()
        if checkpoint:
            self.average.load(checkpoint)
        with closing(self.progress), self.stopper.listening():
            self.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
        if self.state.best_global_step not in (None, 0, self.state.global_step):
            self.average.load(self.directory.get_checkpoint_path(self.state.best_global_step))
        self.average.apply()

    def _init_training_state(self, max_steps: int, *arguments: Any) -> Any:
        # As a checkpoint holds them. Shares of the run would be reported as changed settings.
        for name in ("logging_steps", "eval_steps", "save_steps"):
            if 0 < (share := getattr(self.args, name) or 0) < 1:
                setattr(self.args, name, math.ceil(max_steps * share))
        return super()._init_training_state(max_steps, *arguments)

    def get_train_dataloader(self) -> DataLoader:
        args = self.args
        return DataLoader(
            self.train_dataset,
            batch_size=None,
            sampler=RestOfEpoch(self),
            num_workers=args.dataloader_num_workers,
            pin_memory=args.dataloader_pin_memory,
            prefetch_factor=args.dataloader_prefetch_factor,
            multiprocessing_context=args.dataloader_multiprocessing_context,
        )

    def get_resumed_dataloader(self, loader: DataLoader, num_batches: int) -> DataLoader:
        return loader

    def _get_num_items_in_batch(self, batches: list[dict[str, Any]], device: torch.device) -> Any:
        counted = [
            {"labels": torch.tensor([IGNORED]) if own["is_filler"] else own["labels"]}
            for own in batches
            if "labels" in own
        ]
        # A lone batch counts its own labels.
        is_alone = len(batches) == self.args.gradient_accumulation_steps == self.args.world_size == 1
        return None if is_alone else super()._get_num_items_in_batch(counted, device)

    def compute_loss(self, model: Any, inputs: dict[str, Any], **options: Any) -> Tensor:
        loss = super().compute_loss(model, {name: inputs[name] for name in inputs if name != "is_filler"}, **options)
        return loss * 0 if inputs["is_filler"] else loss

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        trim_heap()
        step = partial(super().training_step, *arguments, **options)
        if self.adversary is None or self.state.global_step < self.adversary.start * self.state.max_steps:
            return step()
        return self.adversary.train_twice(step)

    def _get_grad_norm(self, *arguments: Any, **options: Any) -> Any:
        # Before the step, so that no checkpoint is spoilt.
        norm = super()._get_grad_norm(*arguments, **options)
        scaler = self.accelerator.scaler
        # After an fp16 overflow, the scaler skips the step and lowers the loss scale.
        if not math.isfinite(norm) and (scaler is None or scaler.get_scale() < MIN_LOSS_SCALE):
            raise self._diverged(f"The gradient is {float(norm)}")
        return norm

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        history, loss = self.state.log_history, logs.get("loss", 0)
        first = next((entry["loss"] for entry in history if "loss" in entry), loss)
        # One outlier can raise a regression's loss by any factor.
        is_bounded = getattr(self.model.config, "problem_type", None) != "regression"
        if not math.isfinite(loss) or (is_bounded and loss > MAX_LOSS_GROWTH * max(first, 1)):
            raise self._diverged(f"The loss has gone from {first:.3g} to {loss:.3g}")
        if not math.isfinite(logs.get("grad_norm", 0)):
            del logs["grad_norm"]  # The scaler skipped this step.
        # Kept in the history, the time adds up across interruptions.
        now = time.monotonic()
        logs["seconds"], self._clock = (history[-1]["seconds"] if history else 0) + now - self._clock, now
        super().log(logs, start_time)

    def _diverged(self, sign: str) -> InputError:
        best = self.state.best_global_step
        kept = self.directory.get_checkpoint_path(best) if best else self.directory.find_last_checkpoint()
        hint = f" To go on from the last good weights, add --model {kept} with another --output_dir." if kept else ""
        return InputError(f"{sign} after step {self.state.global_step}. Lower --learning_rate.{hint}")

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        self.model.eval()
        with self.average.swapped_in():
            metrics = {f"eval_{name}": value for name, value in self.validate().items() if not isinstance(value, str)}
        if self.args.metric_for_best_model not in metrics:
            raise InputError(f"--metric_for_best_model must be one of {', '.join(name[5:] for name in metrics)}.")
        self.log(dict(metrics))
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        # A small validation set gives many ties, and of those the longest trained is the best bet.
        score = metrics[self.args.metric_for_best_model]
        best = super()._determine_best_metric(metrics, trial) or score == self.state.best_metric
        if best:
            self.state.best_global_step = self.state.global_step
            self.control.should_save = True
        return best

    def _get_output_dir(self, trial: object) -> str:
        # Trainer's rotation deletes any directory named checkpoint-*, so it must not see the user's.
        return str(self.directory.temporary_path)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        from_first(self.directory.check_claim)
        with self.directory.report_write_errors():
            super()._save_checkpoint(model, trial)
        step = self.state.global_step
        best_step = self.state.best_global_step
        from_first(lambda: self.directory.publish_checkpoint(step, best_step, self.args.save_total_limit))

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        if self.args.should_save:
            self.average.save(Path(output_dir))
        # The trainer's state is saved next. It must not refer to the temporary directory.
        self.state.best_model_checkpoint = None
        # Every process must have written before the first one publishes the checkpoint.
        self.accelerator.wait_for_everyone()

    def _save(self, output_dir: str | None = None, state_dict: Any = None) -> None:
        super()._save(output_dir, state_dict)
        # A pickle that nothing reads back.
        Path(str(output_dir or self.args.output_dir), TRAINING_ARGS_NAME).unlink(missing_ok=True)

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """The stock warning takes a tied weight for a missing one."""

    def floating_point_ops(self, inputs: Any) -> int:
        """The stock estimate is for transformers, and walks every parameter at each step."""
        return 0
