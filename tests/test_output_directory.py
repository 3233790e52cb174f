"""Locking, and which files of an output directory a run may delete or replace."""

import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from transformers import BertConfig, BertModel

from hf_seq import InputError, directory_lock, generate_flights
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from hf_seq.manifest import MANIFEST_KEY
from hf_seq.output_directory import OutputDirectory
from hf_seq.trainer import TaskTrainer

FLAGS = "--hidden_size 8 --embedding_size 8 --trigram_buckets 16 --max_steps 4 --save_steps 1 --eval_steps 4".split()
OVERWRITE = "--overwrite_output_dir"
USER_TEXT = "Written by the user."
OLD_MODEL = {
    "config.json": json.dumps({"model_type": "old", "auto_map": {"AutoModel": "modeling_old.OldModel"}}),
    "modeling_old.py": "from .removed_layer import Layer\n",
    "removed_layer.py": "from .linear import linear\n",
    "linear.py": "# From an older release.\n",
    "model.safetensors.index.json": "{}",
    "model-00001-of-00002.safetensors": "old",
    "model-00002-of-00002.safetensors": "old",
    "tokenizer_config.json": json.dumps({"tokenizer_class": "BertTokenizer"}),
    "vocab.txt": "old",
    "added_tokens.json": json.dumps({"stale": 9000}),
    "special_tokens_map.json": "{}",
    "adapter_config.json": json.dumps({"peft_type": "LORA"}),
    "adapter_model.safetensors": "old",
    "training_args.bin": "old",
}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def remove_manifest(directory):
    """Give `directory` the `run.json` of version 0.1.0."""
    identity = json.loads((directory / "run.json").read_text())
    del identity[MANIFEST_KEY]
    (directory / "run.json").write_text(json.dumps(identity))


def open_directory(path, seed=1, overwrite=False):
    directory = OutputDirectory(path, {"task": "slots", "model": None, "seed": seed, "train data": ""}, overwrite)
    directory.lock()
    return directory


def simulate_run(directory, on_step=lambda step: None):
    """Make the calls of a run of four steps, whose best is the first, with text in place of tensors."""
    if directory.inspect() is not None:
        return
    directory.claim()
    directory.list_left_out([("train.txt:1", "blank")])
    seed = str(directory.identity["seed"])
    checkpoint = directory.find_last_checkpoint()
    last_step = 0
    if checkpoint:
        assert (checkpoint / "optimizer.pt").read_text() == seed
        last_step = json.loads((checkpoint / "trainer_state.json").read_text())["global_step"]
    for step in range(last_step + 1, 5):
        on_step(step)
        directory.check_claim()
        state = json.dumps({"global_step": step})
        write_files(
            directory.temporary_path / f"checkpoint-{step}", {"optimizer.pt": seed, "trainer_state.json": state}
        )
        directory.publish_checkpoint(step, best_step=1, limit=2)
    assert (directory.get_checkpoint_path(1) / "optimizer.pt").read_text() == seed
    with directory.stage_model({"scores": {"seed": seed}}) as staging_path:
        write_files(staging_path, dict.fromkeys(["model.safetensors", "README.md", "linear.py"], seed))
        write_files(staging_path, {"config.json": json.dumps({"model_type": "new", "seed": seed})})


def run_simulation(path, seed=1, overwrite=False, **options):
    with closing(open_directory(path, seed, overwrite)) as directory:
        simulate_run(directory, **options)


def get_rejection(path, **options):
    """Return the error of a simulated run, which must leave every file unchanged."""
    before = read_files(path)
    with pytest.raises(InputError) as error:
        run_simulation(path, **options)
    assert read_files(path) == before
    return str(error.value)


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    data_path = tmp_path_factory.mktemp("data") / "flights.jsonl"
    generate_flights(20).to_json(data_path)
    return ["train", "slots", "--train", str(data_path), *FLAGS, "--output_dir"]


@pytest.fixture(scope="module")
def snapshots(command, tmp_path_factory):
    """One real run: `interrupted` is its directory before the last step, and `finished` at the end."""
    root = tmp_path_factory.mktemp("snapshots")
    training_step = TaskTrainer.training_step

    def copy_directory(self, *arguments):
        if self.state.global_step == 3:
            shutil.copytree(root / "finished", root / "interrupted", ignore=shutil.ignore_patterns(".*"))
        return training_step(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TaskTrainer, "training_step", copy_directory)
        assert main([*command, str(root / "finished")]) == 0
    return root


def test_second_run_is_rejected_before_first_checkpoint(command, tmp_path, monkeypatch, run, refusal):
    training_step = TaskTrainer.training_step
    messages = []

    def start_second_run(self, *arguments):
        if not messages:
            messages.append(refusal(*command, tmp_path, "--seed", 2, OVERWRITE))
            raise KeyboardInterrupt
        return training_step(self, *arguments)

    monkeypatch.setattr(TaskTrainer, "training_step", start_second_run)
    assert main([*command, str(tmp_path), "--seed", "1"]) == 130
    assert "locked by a run that is still alive" in messages[0]
    assert json.loads((tmp_path / "run.json").read_text())["seed"] == 1
    run(*command, tmp_path, "--seed", 2)


@pytest.mark.parametrize("has_flock", [True, False])
def test_lock_of_killed_process_is_released(tmp_path, monkeypatch, has_flock):
    lock_class, name = "FileLock", directory_lock.LOCK_NAME
    if not has_flock:
        lock_class, name = "SoftFileLock", directory_lock.SOFT_LOCK_NAME

        def fail(*_):
            raise OSError(errno.ENOLCK, "No locks available")

        monkeypatch.setattr("fcntl.flock", fail)
    script = f"import filelock, time\nwith filelock.{lock_class}({name!r}): print(flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(InputError, match="still alive"):
                run_simulation(tmp_path)
        finally:
            process.kill()
        assert process.wait(timeout=60) == -signal.SIGKILL
    run_simulation(tmp_path)
    assert not list(tmp_path.glob(".*"))


def test_read_only_directory_reports_results_and_rejects_training(tmp_path, monkeypatch):
    run_simulation(tmp_path)

    def fail(_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(directory_lock, "_acquire_lock", fail)
    assert open_directory(tmp_path).inspect() == {"scores": {"seed": "1"}}
    assert "Read-only file system" in get_rejection(tmp_path, overwrite=True)


def test_run_stops_when_its_directory_is_recreated_by_another_run(tmp_path):
    path = tmp_path / "output"

    def replace_directory(step):
        shutil.rmtree(path)
        run_simulation(path, seed=2)

    with pytest.raises(InputError, match="removed or replaced"):
        run_simulation(path, on_step=replace_directory)
    assert (path / "model.safetensors").read_text() == "2"


def test_rejected_run_creates_no_directory(command, tmp_path, refusal):
    assert "must be odd" in refusal(*command, tmp_path / "new" / "output", "--context_window", 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("overwrite", [False, True])
def test_rejection_lists_every_user_file(tmp_path, overwrite):
    names = "README.md linear.py config.json added_tokens.json run.json results.json left_out.txt training_curve.png"
    write_files(tmp_path, dict.fromkeys([*names.split(), "checkpoint-500/trainer_state.json", "notes.txt"], "{}"))
    (tmp_path / "tokenizer.json").symlink_to("missing")
    (tmp_path / "model.safetensors").mkdir()
    message = get_rejection(tmp_path, overwrite=overwrite)
    listed_names = message.partition("saved there: ")[2].partition(". Move")[0].split(", ")
    assert set(listed_names) == {*names.split(), "checkpoint-500", "tokenizer.json", "model.safetensors"}


def test_user_files_next_to_stock_model_are_rejected(tmp_path):
    config = BertConfig(vocab_size=4, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
    BertModel(config).save_pretrained(tmp_path)
    write_files(tmp_path, dict.fromkeys(["README.md", "linear.py", "checkpoint-500/notes.txt"], USER_TEXT))
    message = get_rejection(tmp_path)
    assert "to replace config.json, model.safetensors." in message
    assert ": README.md, checkpoint-500, linear.py." in message
    assert ": README.md, checkpoint-500, linear.py." in get_rejection(tmp_path, overwrite=True)


def test_overwrite_removes_whole_old_model_and_nothing_else(command, snapshots, tmp_path, run):
    user_files = dict.fromkeys(["notes.txt", "helper.py", "run.partial", ".unfinished/a", "checkpoint-best/a"], "user")
    write_files(tmp_path, OLD_MODEL | user_files)
    run(*command, tmp_path, OVERWRITE)
    assert read_files(tmp_path).keys() == read_files(snapshots / "finished").keys() | user_files.keys()
    assert "stale" not in load_checkpoint(str(tmp_path), "cpu")[1].tokenizer.get_vocab()


def test_overwrite_replaces_symlinks_and_not_their_targets(tmp_path):
    write_files(tmp_path / "blobs", OLD_MODEL)
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "link").symlink_to("snapshot")
    for name in OLD_MODEL:
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    run_simulation(tmp_path / "link", overwrite=True)
    assert read_files(tmp_path / "blobs") == {name: text.encode() for name, text in OLD_MODEL.items()}
    assert not any(path.is_symlink() for path in (tmp_path / "snapshot").iterdir())


@pytest.mark.parametrize("name", ["README.md", "linear.py", "results.json"])
def test_edited_file_is_not_overwritten(tmp_path, name):
    run_simulation(tmp_path)
    (tmp_path / name).write_text(USER_TEXT)
    assert f"saved there: {name}." in get_rejection(tmp_path, seed=2, overwrite=True)


def test_replaced_weights_are_not_reported_as_finished_run(tmp_path):
    run_simulation(tmp_path)
    (tmp_path / "model.safetensors").write_text("fine-tuned")
    assert "contains another model" in get_rejection(tmp_path)
    run_simulation(tmp_path, overwrite=True)
    assert (tmp_path / "model.safetensors").read_text() == "1"


@pytest.mark.parametrize("has_manifest", [True, False])
def test_repeating_finished_run_changes_nothing(command, snapshots, tmp_path, run, has_manifest):
    shutil.copytree(snapshots / "finished", tmp_path, dirs_exist_ok=True)
    shutil.copytree(snapshots / "interrupted/checkpoint-3", tmp_path / "checkpoint-3")
    write_files(tmp_path, dict.fromkeys(["checkpoint-7/notes.txt", "README.md"], USER_TEXT))
    if not has_manifest:
        remove_manifest(tmp_path)
    before = read_files(tmp_path)
    assert "validation_slot_f1" in run(*command, tmp_path)[0]
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("limit", [1, 2])
def test_rotation_skips_directories_that_user_adds(command, tmp_path, monkeypatch, run, limit):
    user_files = dict.fromkeys(["checkpoint-1/notes.txt", "checkpoint-500/trainer_state.json", "checkpoint-a/b"], "{}")
    training_step = TaskTrainer.training_step

    def add_user_files(self, *arguments):
        if self.state.global_step == 1:
            write_files(tmp_path, user_files)
        if self.state.global_step == 3:
            assert (tmp_path / "checkpoint-2").exists() == (limit == 2)
        return training_step(self, *arguments)

    monkeypatch.setattr(TaskTrainer, "training_step", add_user_files)
    run(*command, tmp_path, "--save_total_limit", limit)
    assert user_files.keys() <= read_files(tmp_path).keys()
    assert not (tmp_path / "checkpoint-4").exists()


@pytest.mark.parametrize("name", ["README.md", "added_tokens.json", "checkpoint-3/notes.txt"])
def test_file_added_during_run_is_kept_and_run_resumes(tmp_path, name):
    with pytest.raises(InputError, match=f"{name.partition('/')[0]}. Move them and repeat"):
        run_simulation(tmp_path, on_step=lambda _: write_files(tmp_path, {name: USER_TEXT}))
    assert (tmp_path / name).read_text() == USER_TEXT
    (tmp_path / name.partition("/")[0]).rename(tmp_path / "moved")
    steps = []
    run_simulation(tmp_path, on_step=steps.append)
    assert steps == ([3, 4] if "/" in name else [])


def test_interrupted_run_without_manifest_resumes(command, snapshots, tmp_path, refusal, capsys):
    shutil.copytree(snapshots / "interrupted", tmp_path, dirs_exist_ok=True)
    remove_manifest(tmp_path)
    shutil.copytree(tmp_path / "checkpoint-3", tmp_path / "checkpoint-4", ignore=shutil.ignore_patterns("*state*"))
    shutil.copytree(tmp_path / "checkpoint-3", tmp_path / "checkpoint-500")
    assert "saved there: checkpoint-500." in refusal(*command, tmp_path)
    shutil.rmtree(tmp_path / "checkpoint-500")
    assert main([*command, str(tmp_path)]) == 0
    assert "checkpoint-3" in capsys.readouterr().err
    actual = read_files(tmp_path)
    expected = read_files(snapshots / "finished")
    assert actual.keys() == expected.keys()
    assert actual["model.safetensors"] == expected["model.safetensors"]


def test_finished_run_without_manifest_is_overwritten_unless_card_was_edited(snapshots, tmp_path):
    for name in ("unedited", "edited"):
        shutil.copytree(snapshots / "finished", tmp_path / name)
        remove_manifest(tmp_path / name)
    # Code of an earlier model, which version 0.1.0 left behind.
    write_files(tmp_path / "unedited", {"modeling_nse.py": "from .removed_layer import a\n", "removed_layer.py": ""})
    run_simulation(tmp_path / "unedited", overwrite=True)
    run_simulation(tmp_path / "expected")
    assert read_files(tmp_path / "unedited") == read_files(tmp_path / "expected")

    with (tmp_path / "edited/README.md").open("a") as card:
        card.write(USER_TEXT)
    assert "saved there: README.md." in get_rejection(tmp_path / "edited", overwrite=True)


def test_manifest_cannot_name_files_outside_directory(tmp_path):
    run_simulation(tmp_path / "output")
    shutil.copy(tmp_path / "output/README.md", tmp_path)
    record = json.loads((tmp_path / "output/run.json").read_text())
    record[MANIFEST_KEY]["files"]["../README.md"] = record[MANIFEST_KEY]["files"]["README.md"]
    (tmp_path / "output/run.json").write_text(json.dumps(record))
    run_simulation(tmp_path / "output", overwrite=True)
    assert (tmp_path / "README.md").exists()


@pytest.mark.parametrize("previous_output", ["none", "model", "finished", "interrupted"])
def test_run_recovers_from_kill_before_every_filesystem_operation(tmp_path, monkeypatch, previous_output):
    user_files = {"notes.txt": USER_TEXT}
    write_files(tmp_path / "expected", user_files)
    run_simulation(tmp_path / "expected", seed=2)
    path = tmp_path / "output"
    write_files(path, user_files | (OLD_MODEL if previous_output == "model" else {}))
    if previous_output == "finished":
        run_simulation(path)
    if previous_output == "interrupted":
        with pytest.raises(SystemExit):
            run_simulation(path, on_step=lambda step: step == 4 and sys.exit())

    # A copy of the directory is what a kill at that moment would leave.
    counter = itertools.count()

    def copy_before(operation):
        def copy_and_call(*arguments, **options):
            shutil.copytree(path, tmp_path / f"killed-{next(counter)}")
            return operation(*arguments, **options)

        return copy_and_call

    overwrite = previous_output != "none"
    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        run_simulation(path, seed=2, overwrite=overwrite)

    killed_paths = list(tmp_path.glob("killed-*"))
    assert len(killed_paths) > 30
    for killed_path in killed_paths:
        files = read_files(killed_path)
        if b'"new"' in files.get("config.json", b""):
            assert json.loads(files["config.json"])["seed"].encode() == files["model.safetensors"]
        run_simulation(killed_path, seed=2, overwrite=overwrite)
        assert read_files(killed_path) == read_files(tmp_path / "expected")
