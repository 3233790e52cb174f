import json
import subprocess
import sys

import pytest

from hf_seq import generate_flights
from hf_seq.cli import main


def answers(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.txt", "\ufeffto Oslo\r\n\r\nfrom Rome"),
        ("in.csv", "id;Text\n1;to Oslo\n2;\n3;from Rome\n"),
        ("in.csv", 'text\nto Oslo\n""\nfrom Rome\n'),
        ("in.jsonl", '{"text": "to Oslo"}\n{"text": ""}\n{"tokens": ["from", "Rome"]}\n'),
    ],
)
def test_predict_writes_a_line_for_each_input(demo_model, tmp_path, capsys, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert main(["predict", str(demo_model), str(tmp_path / name)]) == 0
    found = answers(capsys)
    assert [[slot["slot"] for slot in answer["slots"]] for answer in found] == [["destination"], [], ["origin"]]
    assert list(found[0]) == ["text", "intent", "intent_score", "slots"]
    assert list(found[0]["slots"][0]) == ["slot", "value", "start", "end", "score"]


def test_predict_answers_each_line_of_a_pipe_as_it_arrives(demo_model):
    command = [sys.executable, "-m", "hf_seq", "predict", demo_model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for verb, slot in [("arrive", "destination"), ("leave", "origin")]:
            print(f"{verb} Taipei on November 2nd", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["slots"][0]["slot"] == slot
    assert process.returncode == 0


def test_a_terminal_gets_a_readable_view_without_control_codes(demo_model, tmp_path, capsys, monkeypatch):
    (tmp_path / "in.txt").write_text("\x1b[2J fly to Oslo\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(["predict", str(demo_model), str(tmp_path / "in.txt")]) == 0
    shown = capsys.readouterr().out
    assert "destination  Oslo" in shown and "\x1b" not in shown


def test_evaluate_writes_one_object(demo_model, tmp_path, capsys):
    generate_flights(40, seed=9).to_parquet(tmp_path / "test.parquet")
    assert main(["evaluate", str(demo_model), "--test", str(tmp_path)]) == 0
    [scores] = answers(capsys)
    assert min(scores["slot_f1"], scores["intent_accuracy"], scores["sentence_accuracy"]) > 0.95
    assert (scores["examples"], scores["span_convention"]) == (40, "conlleval")


def test_errors_go_to_standard_error(demo_model, tmp_path, capsys):
    for arguments in ([str(tmp_path)], [str(demo_model), str(tmp_path / "missing.txt")]):
        assert main(["predict", *arguments]) == 2
        output = capsys.readouterr()
        assert not output.out and output.err.startswith(f"hf-seq: error: {tmp_path}")


def test_a_misplaced_token_is_not_repeated(capsys):
    with pytest.raises(SystemExit):
        main(["evaluate", "model", "--test", "data", "--hub_token", "secret"])
    assert "secret" not in capsys.readouterr().err


def test_evaluate_ignores_the_letter_case_of_labels(demo_model, run, tmp_path):
    flights = generate_flights(40, seed=9)
    flights.to_parquet(tmp_path / "usual.parquet")
    shouted = flights.map(lambda row: {"tags": [tag.upper() for tag in row["tags"]], "intent": row["intent"].upper()})
    shouted.to_parquet(tmp_path / "shouted.parquet")
    usual, other = (run("evaluate", demo_model, "--test", path) for path in sorted(tmp_path.glob("*.parquet")))
    assert usual == other


def test_a_tour_names_its_cities_and_its_unit(run, tmp_path):
    (tmp_path / "in.csv").write_text("City,Lat,Lon\nOslo,59.9,10.8\nRome,41.9,12.5\n$\\x$,50.1,30.5\nNA,48.9,2.4\n")
    [answer] = run("predict", "bundled:tsp", tmp_path / "in.csv", "--plot", tmp_path / "tour.png")
    assert (answer["point_names"], answer["unit"]) == (["Oslo", "NA", "Rome", "$\\x$"], "km")


def test_a_spreadsheet_is_refused_with_the_remedy(demo_model, refusal, tmp_path):
    (tmp_path / "in.xlsx").write_bytes(b"PK\3\4\0\xff")
    assert "as CSV" in refusal("predict", demo_model, tmp_path / "in.xlsx")


def test_help_shows_the_flags_that_apply(capsys):
    with pytest.raises(SystemExit):
        main(["train", "slots", "--help"])
    shown = capsys.readouterr().out
    assert all(flag in shown for flag in ("--cell", "--intent_column", "--learning_rate"))
    assert not any(text in shown for text in ("--source_lang", "--resume_from_checkpoint", "5e-05"))
