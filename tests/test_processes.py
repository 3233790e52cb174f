"""Two real processes on loopback."""

import json
from pathlib import Path

import pytest
import yaml
from accelerate.commands.config.config_args import load_config_from_file
from safetensors.torch import load_file
from torch.testing import assert_close

from hf_seq import generate_flights, generate_phrases, generate_points, generate_reviews
from hf_seq.checkpoints import load_checkpoint
from hf_seq.cli import main
from tests.support.processes import ROOT, free_port, run_python

WORKER = ROOT / "tests/support/launched.py"
WORDS = "--hidden_size 16 --dropout 0 --word_dropout 0"
POINTS = "--hidden_size 16 --num_hidden_layers 1"
# Of 19 examples, 18 are trained on. So each epoch ends on a batch of 2, too few for 2 processes of 2 steps each.
TASKS = {
    "slots": (lambda: generate_flights(19), f"{WORDS} --embedding_size 16 --no_repeat_rare_intents"),
    "classify": (lambda: generate_reviews(19), WORDS),
    "translate": (lambda: generate_phrases(19), f"{WORDS} --source_lang en --target_lang de --bf16 false"),
    "tsp": (lambda: generate_points("tsp", 19, [5, 8, 6]), POINTS),
    "hull": (lambda: generate_points("hull", 19, [5, 8, 6]), POINTS),
    "delaunay": (lambda: generate_points("delaunay", 19, [5, 8, 6]), POINTS),
    "sort": (lambda: generate_points("sort", 19, [5, 8, 6]), POINTS),
    "pointer": (lambda: generate_points("sort", 19, [5, 8, 6]), POINTS),
}
PLAIN = "--max_steps 5 --eval_steps 5 --optim sgd --learning_rate 0.3 --max_grad_norm 0 --warmup_steps 0"
SHARED = "--per_device_train_batch_size 2 --gradient_accumulation_steps 2"
GENERATED = "train tsp --train_instances 15 --max_points 10 --test_instances 7 --max_steps 4 --eval_steps 4"


def launch(folder, launcher, jobs):
    """For each job, what each process noted."""
    (folder / "jobs.json").write_text(json.dumps(list(jobs.values())))
    run_python("-m", *launcher, WORKER, cwd=folder, timeout=400)
    notes = [json.loads((folder / f"notes-{rank}.json").read_text()) for rank in (0, 1)]
    assert {own["world_size"] for rank in notes for own in rank} == {2}
    return dict(zip(jobs, zip(*notes, strict=True), strict=True))


def command(folder, task, flags, output):
    data = ["--train", str(folder / f"{task}.jsonl"), "--test", str(folder / f"{task}.jsonl")]
    return ["train", task, *data, *f"{TASKS[task][1]} {PLAIN} {flags}".split(), "--output_dir", str(folder / output)]


@pytest.fixture(scope="module")
def by_torchrun(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchrun")
    for task, (generate, _) in TASKS.items():
        generate().to_json(folder / f"{task}.jsonl")
    jobs = {task: command(folder, task, SHARED, task) for task in TASKS}
    jobs["policy"] = (
        f"{GENERATED} {POINTS} --policy_starts 4 --per_device_train_batch_size 2 --output_dir policy".split()
    )
    jobs["taken"] = command(folder, "slots", "--seed 1", "slots")
    jobs["unequal"] = command(folder, "slots", "--seed RANK", "unequal")
    jobs["apart"] = command(folder, "slots", "", "apart-RANK")
    address = ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    return folder, launch(folder, ["torch.distributed.run", "--nproc_per_node", 2, *address], jobs)


@pytest.mark.parametrize("task", TASKS)
def test_two_processes_give_the_weights_and_scores_of_one(by_torchrun, task):
    folder, notes = by_torchrun
    assert [(record["status"], "stage_model" in record) for record in notes[task]] == [(0, True), (0, False)]
    assert main(command(folder, task, "--per_device_train_batch_size 8", f"{task}-alone")) == 0
    assert main(command(folder, task, "--per_device_train_batch_size 8 --max_steps 1", f"{task}-early")) == 0
    together, alone, early = (load_file(folder / f"{task}{end}/model.safetensors") for end in ("", "-alone", "-early"))
    assert_close(together, alone, atol=2e-5, rtol=1e-3)
    with pytest.raises(AssertionError):
        assert_close(together, early, atol=1e-3, rtol=1e-3)
    results = [json.loads((folder / f"{task}{end}/results.json").read_text()) for end in ("", "-alone")]
    assert results[0]["scores"]["test"] == pytest.approx(results[1]["scores"]["test"])
    assert results[0]["batch_size"] == results[1]["batch_size"] == 8


def test_policy_gradient_replicas_see_other_data_and_stay_identical(by_torchrun):
    first, second = by_torchrun[1]["policy"]
    assert first["evaluate"] == second["evaluate"]
    assert len(first["compute_loss"]) == 4 and not set(first["compute_loss"]) & set(second["compute_loss"])


def test_each_example_is_scored_by_one_process(by_torchrun):
    first, second = by_torchrun[1]["policy"]
    # Validation in training, then validation and test at the end.
    assert (first["_answer"][:3], second["_answer"]) == ([8, 8, 4], [7, 7, 3])


@pytest.mark.parametrize("job", ["taken", "unequal", "apart"])
def test_a_fault_in_one_process_stops_both(by_torchrun, job):
    assert [own["status"] for own in by_torchrun[1][job]] == [2, 2]


def test_the_number_of_processes_belongs_to_the_run(by_torchrun, refusal):
    assert "differs in number of processes" in refusal(*command(by_torchrun[0], "slots", SHARED, "slots"))


SCRIPTS = {
    "train_slots": (lambda: generate_flights(100, seed=1), "slot_f1", 0.9),
    "train_pointer": (lambda: generate_points("hull", 100, [10], seed=1), "accuracy", 0.6),
    "train_classifier": (lambda: generate_reviews(100, seed=1), "accuracy", 0.9),
    "train_translator": (lambda: generate_phrases(100, seed=1), "bleu", 60),
    "accelerate_loop": (lambda: generate_points("tsp", 100, [10], seed=1), "accuracy", 0.2),
}


@pytest.fixture(scope="module")
def by_accelerate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    launcher = ["accelerate.commands.launch", "--config_file", ROOT / "training/accelerate/cpus.yaml"]
    jobs = {name: [str(ROOT / f"training/{name}.py"), name] for name in SCRIPTS}
    jobs["command"] = f"{GENERATED} {POINTS} --output_dir command".split()
    return folder, launch(folder, [*launcher, "--main_process_port", free_port()], jobs)


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_scripts_give_working_models(by_accelerate, name):
    folder, notes = by_accelerate
    assert notes[name][0]["weights"] == notes[name][1]["weights"]
    generate, score, least = SCRIPTS[name]
    task, pipeline = load_checkpoint(str(folder / name), "cpu")
    assert task.evaluate(pipeline, generate())[score] > least


def test_the_command_runs_under_accelerate(by_accelerate):
    assert [own["status"] for own in by_accelerate[1]["command"]] == [0, 0]


@pytest.mark.parametrize("path", sorted(ROOT.glob("training/accelerate/*.yaml")), ids=lambda path: Path(path).stem)
def test_accelerate_reads_the_configs(path):
    assert load_config_from_file(str(path)).num_processes == yaml.safe_load(path.read_text())["num_processes"] > 1
