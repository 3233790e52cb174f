"""The `hf-seq` command. Results go to standard output, and everything else to standard error."""

import argparse
import atexit
import dataclasses
import gc
import io
import json
import logging
import os
import re
import sys
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from tqdm import tqdm
from transformers.utils.logging import disable_progress_bar

from . import __version__
from .allocator import keep_freed_memory
from .checkpoints import load_checkpoint
from .data.options import ReadOptions
from .errors import InputError, located
from .export import export_onnx
from .pipelines.batched import BatchedPipeline
from .processes import is_first_process
from .tasks import TASKS, Task

logger = logging.getLogger("hf_seq")

MAX_PLOTS = 20
IMAGE_TYPES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
TERMINAL_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(re.sub(r"hf_\w{8,}|(?<=token[ =])\S+", "[token]", message))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hf-seq", description="Train and use small recurrent models.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="Train a model. Repeat an interrupted command to resume it.")
    train.add_argument("task", choices=TASKS)
    train.add_argument("flags", nargs=argparse.REMAINDER, help="See `hf-seq train TASK --help`.")
    train.set_defaults(run=run_train)

    predict = commands.add_parser("predict", help="Answer each input with one JSON line.")
    evaluate = commands.add_parser("evaluate", help="Score a model on labelled data.")
    for command, run in ((predict, run_predict), (evaluate, run_evaluate)):
        command.add_argument("model", metavar="MODEL", help="A folder, a Hub id, or bundled:NAME.")
        command.add_argument(
            "--device", type=torch_device, help="Such as cpu or cuda:1. Default: a GPU if there is one."
        )
        for option in dataclasses.fields(ReadOptions):
            command.add_argument(f"--{option.name}", default=option.default, help=option.metadata["help"])
        _add_pipeline_options(command)
        command.set_defaults(run=run)
    predict.add_argument(
        "file", metavar="FILE", nargs="?", type=Path, help="Lines or a table. Default: standard input."
    )
    formats = ["json", "text", *sorted({name for task in TASKS.values() for name in task.output_formats})]
    predict.add_argument("--output_format", choices=formats, help="Default: text for a terminal, and else json.")
    predict.add_argument(
        "--plot",
        metavar="IMAGE",
        type=image_path,
        help=f"Draw the first {MAX_PLOTS} answers: as IMAGE, IMAGE-2 and so on.",
    )
    evaluate.add_argument("--test", required=True, metavar="DATA", help="A file, a folder or a Hub id.")

    export = commands.add_parser("export", help="Write a slot tagger for ONNX Runtime.")
    export.add_argument("model", metavar="MODEL", help="A folder or a Hub id.")
    export.add_argument("--onnx", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
    export.set_defaults(run=run_export)
    return parser


def _pipeline_fields() -> dict[str, dataclasses.Field[Any]]:
    """Those of all tasks, since the flags are parsed before the model tells its task."""
    return {own.name: own for task in TASKS.values() for own in dataclasses.fields(task.pipeline_class.options_class)}


def _add_pipeline_options(command: argparse.ArgumentParser) -> None:
    for name, option in _pipeline_fields().items():
        kind, *_ = typing.get_args(option.type) or [option.type]
        if kind is bool:
            command.add_argument(f"--{name}", action="store_const", const=True, help=option.metadata["help"])
            command.add_argument(f"--no_{name}", f"--no-{name}", action="store_const", const=False, dest=name)
        else:
            command.add_argument(f"--{name}", type=kind, help=option.metadata["help"])


def image_path(name: str) -> Path:
    if Path(name).suffix.lower() not in IMAGE_TYPES:
        raise argparse.ArgumentTypeError(f"the name must end in {', '.join(IMAGE_TYPES)}")
    return Path(name)


def torch_device(name: str) -> str:
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError) as error:
        raise argparse.ArgumentTypeError(str(error).splitlines()[0]) from None
    return name


def run_train(arguments: argparse.Namespace) -> None:
    # Trainer takes a second to import, which the other commands need not pay.
    from .settings import parse_settings
    from .train import train

    settings = parse_settings(TASKS[arguments.task], arguments.flags)
    scores = train(settings)["scores"]
    if is_first_process():
        _print_scores({f"{role}_{name}": value for role, own in scores.items() for name, value in own.items()})


def run_predict(arguments: argparse.Namespace) -> None:
    task, pipeline = _load(arguments)
    path = None if arguments.file == Path("-") else arguments.file
    formats = task.output_formats | {
        "json": lambda _, answer: json.dumps(answer),
        "text": lambda _, answer: task.show(answer),
    }
    chosen = arguments.output_format or ("text" if sys.stdout.isatty() else "json")
    if chosen not in formats or (arguments.plot and not task.plot):
        flag = "--plot" if chosen in formats else f"--output_format {chosen}"
        raise InputError(f"{flag} does not apply to a {task.name} model.")
    done = 0
    with tqdm(desc="Predicting", unit=" inputs", delay=2, disable=sys.stdout.isatty() or None) as progress:
        for inputs in task.read_inputs(pipeline, path, _read_options(arguments, task, pipeline)):
            answers = pipeline(inputs)
            lines = "\n".join(map(formats[chosen], inputs, answers))
            _print_output(lines if chosen == "json" else TERMINAL_CONTROLS.sub("\ufffd", lines))
            if image := task.plot and arguments.plot:
                for number, given, answer in zip(range(done + 1, MAX_PLOTS + 1), inputs, answers, strict=False):
                    task.plot(pipeline, given, answer, image.with_stem(image.stem + f"-{number}" * (number > 1)))
            done += len(inputs)
            progress.update(len(inputs))
    if arguments.plot and done > MAX_PLOTS:
        logger.info("Drew the first %d of %d answers.", MAX_PLOTS, done)


def run_evaluate(arguments: argparse.Namespace) -> None:
    task, pipeline = _load(arguments)
    options = _read_options(arguments, task, pipeline)
    dataset = task.read(task.find(arguments.test, "test", options)["test"], options)
    with located(arguments.test):
        task.check(pipeline, dataset)
    _print_scores({**task.evaluate(pipeline, dataset), "examples": len(dataset)})


def run_export(arguments: argparse.Namespace) -> None:
    task, pipeline = load_checkpoint(arguments.model, "cpu")
    if not task.exports_to_onnx:
        raise InputError(f"This is a {task.name} model, and only slot taggers can be exported.")
    export_onnx(pipeline.model, pipeline.tokenizer, arguments.onnx.expanduser())
    logger.info("Wrote the graph, its tokenizer and its config to %s.", arguments.onnx)


def _load(arguments: argparse.Namespace) -> tuple[Task, BatchedPipeline]:
    given = {name: value for name in _pipeline_fields() if (value := getattr(arguments, name)) is not None}
    return load_checkpoint(arguments.model, arguments.device, **given)


def _read_options(arguments: argparse.Namespace, task: Task, pipeline: BatchedPipeline) -> ReadOptions:
    given = {option.name: getattr(arguments, option.name) for option in dataclasses.fields(ReadOptions)}
    return task.read_options(pipeline.model.config, ReadOptions(**given))


def _print_output(text: str) -> None:
    """Write `text` and a newline to standard output. A failure other than a closed pipe is an `InputError`."""
    try:
        print(text, flush=True)
    except OSError as error:
        # Discard the buffer, so that the interpreter's final flush does not report the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def _print_scores(scores: dict[str, Any]) -> None:
    if not sys.stdout.isatty():
        _print_output(json.dumps(scores))
        return
    for name, value in scores.items():
        shown = f"{value:.4f}" if isinstance(value, float) else TERMINAL_CONTROLS.sub("\ufffd", str(value))
        _print_output(f"{name:{max(map(len, scores))}}  {shown}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    # Argparse misses an optional positional that follows a flag.
    if arguments.run is run_predict and arguments.file is None and rest and not rest[0].startswith("--"):
        arguments.file = Path(rest.pop(0))
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # As files are read, whatever the locale.
    disable_progress_bar()
    keep_freed_memory()
    try:
        arguments.run(arguments)
    except InputError as error:
        print(f"hf-seq: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        hint = " Repeat the command to resume." if arguments.run is run_train else ""
        print(f"\nInterrupted.{hint}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader closed the pipe, as `head` does.
        return 141
    return 0


def run_as_process() -> NoReturn:
    """Run the command as the whole of this process, and exit."""
    gc.freeze()  # Collections then skip the million objects that were imported.
    try:
        status = main()
    finally:
        gc.unfreeze()  # Extension modules report frozen objects as leaks at exit.
    if sys.argv[1] != "predict":
        sys.exit(status)
    # Finalizing the interpreter takes a fifth of a short prediction. Its output is already flushed.
    atexit._run_exitfuncs()
    sys.stderr.flush()
    os._exit(status)
