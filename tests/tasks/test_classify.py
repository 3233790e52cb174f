import json
import re

import numpy as np
import pytest
from safetensors.torch import load_file
from sklearn.metrics import average_precision_score, f1_score
from transformers import pipeline

from hf_seq import generate_reviews, load_texts
from hf_seq.cli import main
from hf_seq.metrics import LabelScores, RankingScores
from hf_seq.nse_plots import associations

QUICK = ["--hidden_size", 24, "--classifier_size", 24, "--eval_steps", 0.5, "--learning_rate", 0.02, "--max_steps", 150]
ANIMALS = "cat dog owl fox bee elk ant yak".split()


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def reviews_model(tmp_path_factory):
    """From a file sorted by label."""
    folder = tmp_path_factory.mktemp("reviews")
    generate_reviews(1000).sort("label").to_csv(folder / "train.csv")
    command = ["train", "classify", "--train", folder / "train.csv", "--output_dir", folder / "out", *QUICK[:-1], 300]
    assert main(list(map(str, command))) == 0
    return folder / "out"


def test_the_command_line_and_the_stock_pipeline_agree(reviews_model, run, tmp_path):
    data = generate_reviews(60, seed=1)
    texts = [*data["text"], "[PAD]"]
    (tmp_path / "in.txt").write_text("\n".join(texts))
    answers = run("predict", reviews_model, tmp_path / "in.txt")
    stock = pipeline("text-classification", model=str(reviews_model))(texts)
    assert answers == [{"label": own["label"], "score": pytest.approx(own["score"], abs=1e-5)} for own in stock]
    right = np.mean([answer["label"] == label for answer, label in zip(answers, data["label"], strict=False)])
    assert (
        run("evaluate", reviews_model, "--test", write_lines(tmp_path / "t.jsonl", data))[0]["accuracy"] == right > 0.9
    )
    for code in re.findall(r"```python\n(.*?)```", (reviews_model / "README.md").read_text(), re.DOTALL):
        exec(code.replace('model_id = "."', f"model_id = {str(reviews_model)!r}"), {})


def test_a_blank_row_has_a_null_prediction_in_every_output_format(reviews_model, run, tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("id,text\n,\n1,the plot was dull\n")
    blank_prediction, prediction = run("predict", reviews_model, path)
    assert blank_prediction == {"label": None, "score": None}
    lines = run("predict", reviews_model, path, "--output_format", "text", "--plot", tmp_path / "reads.png")
    assert lines == ["null", f"{prediction['label']} ({prediction['score']:.2f})"]
    assert (tmp_path / "reads.png").is_file()


def test_fine_tuning_keeps_known_labels_and_learns_new_words(reviews_model, run, refusal, tmp_path):
    rows = [*generate_reviews(40), *[{"text": "the zither twangs", "label": "musical"}] * 20]
    command = ["train", "classify", "--model", reviews_model, "--train", write_lines(tmp_path / "t.jsonl", rows)]
    run(*command, "--output_dir", tmp_path / "out", "--max_steps", 1, "--learning_rate", 1e-9)
    old, new = (load_file(folder / "model.safetensors") for folder in (reviews_model, tmp_path / "out"))
    assert new["classifier.weight"][1:].allclose(old["classifier.weight"], atol=1e-6)
    assert "zither" in (tmp_path / "out/tokenizer.json").read_text()
    assert "cannot change" in refusal(*command, "--output_dir", tmp_path / "b", "--form", "nse_nse")


def test_ratings_in_documents_get_an_mse(run, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for stars in rng.choice([1, 2, 10], 200):
        sentences = rng.permutation([f"It has {ANIMALS[stars % 8 + stars // 10]} stars", "So it goes on"] * 8)
        rows.append({"text": ". ".join(sentences), "stars": int(stars)})
    flags = ["--train", write_lines(tmp_path / "t.jsonl", rows), "--rating_smoothing", 0.1, *QUICK[:-1], 60]
    [scores] = run("train", "classify", *flags, "--output_dir", tmp_path / "out")
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert (config["form"], list(config["id2label"].values())) == ("nse_lstm", ["1", "2", "10"])
    assert (scores["validation_accuracy"], scores["validation_mse"]) == (1, 0)
    wrong = write_lines(tmp_path / "wrong.jsonl", [{"text": rows[0]["text"], "stars": rows[0]["stars"] + 3}])
    [scores] = run("evaluate", tmp_path / "out", "--test", wrong)
    assert scores["mse"] == 9 and scores["unknown_labels"] == str(rows[0]["stars"] + 3)
    run("predict", tmp_path / "out", wrong, "--plot", tmp_path / "reads.png")
    assert (tmp_path / "reads.png").stat().st_size > 10_000


def test_several_labels_and_regression(run, tmp_path):
    rng = np.random.default_rng(0)
    seen = [rng.choice(ANIMALS, 3, replace=False).tolist() for _ in range(300)]
    (tmp_path / "in.txt").write_text("dog elk cat\nyak bee ant\n")
    several = [{"text": " ".join(own), "labels": sorted({*own} & {"cat", "dog"})} for own in seen]
    run(
        "train",
        "classify",
        "--train",
        write_lines(tmp_path / "a.jsonl", several),
        *QUICK,
        "--output_dir",
        tmp_path / "a",
    )
    answers = run("predict", tmp_path / "a", tmp_path / "in.txt")
    assert [{own["label"] for own in answer["labels"]} for answer in answers] == [{"cat", "dog"}, set()]
    values = [{"text": " ".join(own), "score": 500 + 200 * ("cat" in own) + rng.random()} for own in seen]
    run(
        "train",
        "classify",
        "--train",
        write_lines(tmp_path / "b.jsonl", values),
        *QUICK,
        "--output_dir",
        tmp_path / "b",
    )
    assert run("predict", tmp_path / "b", tmp_path / "in.txt") == [
        {"value": pytest.approx(own, abs=30)} for own in (700, 500)
    ]


def test_ranked_pairs_are_held_out_by_question(run, refusal, tmp_path):
    rows = [
        {
            "qid": question,
            "question": f"where is the {ANIMALS[question % 8]}",
            "answer": f"a {own} is here",
            "label": int(at == 0),
        }
        for question in range(100)
        for at, own in enumerate(np.roll(ANIMALS, -question)[:3])
    ]
    out = tmp_path / "out"
    [scores] = run("train", "classify", "--train", write_lines(tmp_path / "t.jsonl", rows), *QUICK, "--output_dir", out)
    assert scores["validation_map"] == scores["validation_mean_score"] == 1
    assert json.loads((out / "results.json").read_text())["data"]["validation"]["examples"] == 30
    (tmp_path / "in.txt").write_text("where is the cat\ta cat is here\n\nwhere is the cat\ta dog is here\n")
    assert [own["label"] for own in run("predict", out, tmp_path / "in.txt", "--plot", tmp_path / "a.png")][::2] == [
        "1",
        "0",
    ]
    (tmp_path / "in.txt").write_text("alone\n")
    assert "in.txt:1: this model reads pairs" in refusal("predict", out, tmp_path / "in.txt")


def test_the_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    found, true = rng.choice(list("abcd"), 50).tolist(), rng.choice(list("abce"), 50).tolist()
    scores = LabelScores(keep_in_memory=True).compute(
        predictions=[[own] for own in found], references=[[own] for own in true]
    )
    assert scores["macro_f1"] == pytest.approx(f1_score(true, found, average="macro"))
    values, relevant = rng.random((6, 5)), rng.random((6, 5)) < 0.4
    relevant[0] = False
    scores = RankingScores(keep_in_memory=True).compute(
        predictions=values.ravel(), references=relevant.ravel(), groups=list(map(str, np.repeat(range(6), 5)))
    )
    answerable = [(own, row) for own, row in zip(relevant, values, strict=True) if own.any()]
    assert scores["map"] == pytest.approx(np.mean([average_precision_score(*own) for own in answerable]))
    assert scores["mrr"] == pytest.approx(np.mean([1 / (row >= row[own].max()).sum() for own, row in answerable]))


def test_ties_do_not_favour_an_answer_that_comes_first():
    scores = RankingScores(keep_in_memory=True).compute(
        predictions=[0.5] * 4, references=[True, *[False] * 3], groups=["q"] * 4
    )
    assert scores == {"map": 0.25, "mrr": 0.25}


def test_a_word_is_associated_with_the_runner_up_to_its_own_slot():
    assert associations(np.array([[0.7, 0.1, 0.2], [0.5, 0.3, 0.2], [0.0, 0.0, 1.0]])).tolist() == [2, 0, 0]


def test_rasas_intents_are_classes_in_any_letter_case(run, tmp_path):
    intents = "- intent: {}\n  examples: |\n    - fly to [Oslo](city)\n- intent: {}\n  examples: |\n    - hello\n"
    for name, labels in (("nlu.yml", ("book", "greet")), ("other.yml", ("Book", "GREET"))):
        (tmp_path / name).write_text("version: '3.1'\nnlu:\n" + intents.format(*labels))
    assert load_texts(tmp_path / "nlu.yml")[:] == {"text": ["fly to Oslo", "hello"], "label": ["book", "greet"]}
    run("train", "classify", "--train", tmp_path / "nlu.yml", "--max_steps", 20, "--output_dir", tmp_path / "out")
    assert "only 2 examples" in (tmp_path / "out/README.md").read_text("utf-8")
    assert run("evaluate", tmp_path / "out", "--test", tmp_path / "other.yml")[0]["accuracy"] == 1
