"""What a run shows while it trains, and how it stops when asked."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from accelerate import Accelerator
from tqdm import tqdm
from transformers import ProgressCallback, TrainerCallback


class ProgressBar(ProgressCallback):
    """One bar that carries the loss, and a line for each validation, all on standard error."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.current_step = state.global_step
        if state.is_world_process_zero:
            # Into a file, the bar is redrawn rarely.
            self.training_bar = tqdm(
                desc="Training",
                total=state.max_steps,
                initial=state.global_step,
                disable=args.disable_tqdm,
                dynamic_ncols=True,
                mininterval=0.1 if sys.stderr.isatty() else 10,
            )

    def close(self) -> None:
        """Also after an error, whose message would otherwise land in the middle of the bar."""
        if self.training_bar is not None:
            self.training_bar.close()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if self.training_bar is None:
            return
        if "loss" in logs:
            self.training_bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        scores = [f"{name[5:]} {value:.4f}" for name, value in logs.items() if name[:5] == "eval_" and "@" not in name]
        if scores:
            tqdm.write(f"Step {state.global_step}, validation: {', '.join(scores)}", file=sys.stderr)


class SaveOnSignal(TrainerCallback):
    """After Ctrl-C or SIGTERM in any process, all finish their step, save it, and raise `KeyboardInterrupt`."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator, self.is_asked, self.is_stopping = accelerator, False, False

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        usual = {own: signal.signal(own, self._ask) for own in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for own, handler in usual.items():
                signal.signal(own, handler)

    def _ask(self, number: int, frame: Any) -> None:
        if self.is_asked and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_asked = True

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.is_asked:
            self.accelerator.set_trigger()
        if self.accelerator.check_trigger() if args.world_size > 1 else self.is_asked:
            self.is_stopping = control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.is_stopping:
            raise KeyboardInterrupt
