from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from torch.testing import assert_close

from hf_seq import InputError, SlotExamples, build_tagger, generate_flights, load_slots
from hf_seq.checkpoints import load_checkpoint
from hf_seq.metrics import ExactMatch
from hf_seq.tasks.slot_scores import score_slots
from tests.support.families import CASES


def data(text, tags, intent):
    return Dataset.from_dict({"words": [text.split()] * 2, "tags": [tags.split()] * 2, "intent": [intent] * 2})


class FixedPipeline:
    """Predicts the same spans for every text, and records the texts."""

    model = SimpleNamespace(config=SimpleNamespace(tags=("O", "B-a", "I-a"), intents=["book"]))

    def __init__(self, *spans, intent="book"):
        self.prediction = {
            "intent": intent,
            "slots": [{"slot": "a", "start": start, "end": end} for start, end in spans],
        }

    def __call__(self, texts):
        self.texts = texts
        return [self.prediction] * len(texts)


@pytest.mark.parametrize(
    ("spans", "expected_f1"), [([(3, 16)], 1), ([(3, 7)], 0), ([(3, 14)], 0), ([(0, 16)], 0), ([(3, 16)] * 2, 2 / 3)]
)
def test_only_a_whole_value_is_right(spans, expected_f1):
    scores = score_slots(FixedPipeline(*spans), data("to rome-on-sea x y", "O B-a I-a O", "book"))
    assert scores["slot_f1"] == pytest.approx(expected_f1)
    assert scores["sentence_accuracy"] == (expected_f1 == 1)


def test_a_null_intent_counts_as_an_error():
    scores = score_slots(FixedPipeline(intent=None), data("\u200b", "O", "book"))
    assert scores["intent_accuracy"] == scores["sentence_accuracy"] == 0


@pytest.mark.parametrize(
    ("filename", "content", "text", "span"),
    [
        ("a.yml", "nlu:\n- intent: book\n  examples: |\n    - ein [Apfel](a)kuchen", "ein Apfelkuchen", (4, 9)),
        ("a.jsonl", '{"text": " send  2kg", "slots": [[6, 8, "a"]]}', " send  2kg", (7, 8)),
        ("a.csv", "text,tags\n要2台,O B-a O", "要2台", (1, 2)),
        ("a.conll", "要 O\n2 B-a\n5 I-a\n台 O", "要25台", (1, 3)),
        ("a.conll", "# text = 2kg, please\n2 B-a\nkg O\n, O\nplease O", "2kg, please", (0, 1)),
        ("a.jsonl", '{"text": "To Oslo?", "tokens": ["to", "oslo"], "tags": ["O", "B-a"]}', "To Oslo?", (3, 7)),
        ("a.jsonl", '{"text": "to Oslo now", "tokens": ["to", "Oslo"], "tags": ["O", "B-a"]}', "to Oslo", (3, 7)),
    ],
)
def test_metrics_come_from_the_text_as_written(tmp_path, filename, content, text, span):
    (tmp_path / filename).write_text(content, encoding="utf-8")
    pipeline = FixedPipeline(span)
    assert score_slots(pipeline, load_slots(tmp_path / filename))["slot_f1"] == 1
    assert pipeline.texts == [text]


def test_a_span_inside_an_unsplit_word_is_reported_and_scored_as_an_error(demo_model, tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text('{"text": "fly to Oslotomorrow", "slots": [[7, 11, "destination"]]}')
    dataset = load_slots(tmp_path / "a.jsonl")
    task, pipeline = load_checkpoint(str(demo_model), "cpu")
    assert task.evaluate(pipeline, dataset)["slot_f1"] == 0
    example = SlotExamples(dataset, pipeline.tokenizer, pipeline.model.config)[0]
    assert example["input_ids"] == pipeline.tokenizer.encode("fly to Oslotomorrow", add_special_tokens=False)
    assert [pipeline.model.config.tags[label] for label in example["labels"][:3]] == ["O", "O", "B-destination"]
    assert "1 slot values, such as 'Oslo', start or end inside a word" in caplog.text


def test_digits_tagged_one_by_one_are_trained_as_one_word(tmp_path):
    (tmp_path / "a.csv").write_text("text,tags\n要25台,O B-count I-count O", encoding="utf-8")
    dataset = load_slots(tmp_path / "a.csv")
    model, tokenizer = build_tagger(dataset)
    example = SlotExamples(dataset, tokenizer, model.config)[0]
    assert tokenizer.convert_ids_to_tokens(example["input_ids"]) == ["要", "2", "##5", "台"]
    assert example["labels"] == [0, model.config.label2id["B-count"], -100, 0]


def test_invisible_marks_in_the_data_cost_nothing(demo_model):
    task, pipeline = load_checkpoint(str(demo_model), "cpu")
    assert task.evaluate(pipeline, data("to \u200fOslo\u200f", "O B-destination", "book_flight"))["mean_score"] == 1


def test_labels_that_the_model_lacks_count_against_it(demo_model):
    task, pipeline = load_checkpoint(str(demo_model), "cpu")
    scores = task.evaluate(pipeline, data("fly to Oslo", "B-meal O B-destination", "unheard_of"))
    assert scores["slot_f1"] == pytest.approx(2 / 3)
    assert scores["intent_accuracy"] == scores["sentence_accuracy"] == 0
    assert scores["unknown_labels"] == "meal, unheard_of"


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(("lstm", "elman", "jordan"))])
def test_fine_tuning_on_the_same_subject_starts_from_the_same_scores(case):
    old = CASES[case]()
    intent = old.model.config.intents[0]
    model, tokenizer = build_tagger(
        data("to oslo via zürich", "O B-destination O B-via", intent), (old.model, old.tokenizer)
    )
    assert (
        model.config.tags == (*old.model.config.tags, "B-via", "I-via")
        and model.config.intents == old.model.config.intents
    )
    assert tokenizer.tokenize("zürich") == ["zürich"] != old.tokenizer.tokenize("zürich")
    if model.classifier is None:
        for cell in model.tagger.layers[0].directions:
            cell.output.bias.data[-2:] = -1e4  # Takes the new tags out of the fed-back softmax.
    text = ["from Rome via Zürich"]
    first_tokens = [own(text, return_tensors="pt") for own in (tokenizer, old.tokenizer)]
    new_scores, old_scores = (
        own.eval().score_words(own.tagger.embeddings.read(batch["input_ids"], batch["attention_mask"].bool()))[:2]
        for own, batch in zip((model, old.model), first_tokens, strict=True)
    )
    assert_close((new_scores[0][..., :-2], new_scores[1]), old_scores)


def test_fine_tuning_on_another_subject_drops_old_labels_and_matches_shared_ones_by_name():
    old = CASES["lstm-crf"]()
    music = data("play abba on monday", "O B-artist O B-date", "play")
    model, _ = build_tagger(music, (old.model, old.tokenizer))
    assert set(model.config.tags) == {"O", "B-artist", "I-artist", "B-date", "I-date"} and model.config.intents == [
        "play"
    ]
    new_rows, old_rows = ([own.config.label2id[tag] for tag in ("O", "B-date", "I-date")] for own in (model, old.model))
    assert torch.equal(model.classifier.weight[new_rows], old.model.classifier.weight[old_rows])
    assert torch.equal(
        model.transitions.pairs[new_rows][:, new_rows], old.model.transitions.pairs[old_rows][:, old_rows]
    )
    kept, _ = build_tagger(music, (old.model, old.tokenizer), keep_labels=True)
    assert set(kept.config.tags) == {*old.model.config.tags, "B-artist", "I-artist"}


def test_fine_tuning_refuses_another_architecture():
    old = CASES["lstm-crf"]()
    with pytest.raises(InputError, match="hidden_size=12"):
        build_tagger(generate_flights(4), (old.model, old.tokenizer), hidden_size=64)


def test_exact_match_counts_a_null_intent_as_an_error():
    metric = ExactMatch(keep_in_memory=True)
    assert metric.compute(predictions=[None, "book"], references=["book", "book"]) == {"accuracy": 0.5}
    metric.add(prediction=None, reference="book")
    assert metric.compute() == {"accuracy": 0}
