import numpy as np
import pytest
import transformers
from datasets import Dataset

from hf_seq import InputError, build_classifier
from hf_seq.pipelines.classifying import ClassifyingPipeline
from hf_seq.tasks.class_scores import score_answers, score_classes
from tests.support.families import CASES, classifier

BLANK_TEXTS = ["", " \t\r\n", "\u200b\ufeff", "\x00\x1b\x7f", "\u3164", "\u00a0\ufe0f", "<br />"]


def build_pipeline(form="sentence", problem_type=None):
    model_case = classifier(form, problem_type)
    return ClassifyingPipeline(model_case.model, model_case.tokenizer, device="cpu")


@pytest.mark.parametrize(
    ("form", "problem_type", "expected"),
    [
        ("sentence", None, {"label": None, "score": None}),
        ("nse_lstm", "regression", {"value": None}),
        ("sentence", "multi_label_classification", {"labels": None}),
    ],
)
def test_blank_text_has_a_null_prediction(form, problem_type, expected):
    classify = build_pipeline(form, problem_type)
    *blank_predictions, emoji_prediction, word_prediction = classify([*BLANK_TEXTS, "🙂", "\u200bgood"])
    assert blank_predictions == [expected] * len(BLANK_TEXTS)
    assert classify("") == expected
    assert None not in [*emoji_prediction.values(), *word_prediction.values()]


def test_a_pair_is_null_only_if_both_texts_are_blank():
    pairs = [("", ""), ("\x01", " "), ("good", ""), ("", "good")]
    predictions = build_pipeline("mma")([{"text": text, "text_pair": text_pair} for text, text_pair in pairs])
    assert [prediction["label"] is None for prediction in predictions] == [True, True, False, False]


def test_a_null_label_counts_as_an_error():
    classify = build_pipeline()
    labels = classify.model.config.label_names
    dataset = Dataset.from_dict({"text": ["good", "", ""], "label": [classify("good")["label"], *labels]})
    scores = score_classes(classify, dataset)
    assert scores["accuracy"] == pytest.approx(1 / 3)
    assert scores["null_predictions"] == 2


def test_a_null_value_is_counted_and_has_no_squared_error():
    classify = build_pipeline(problem_type="regression")
    dataset = Dataset.from_dict({"text": ["good", ""], "label": [str(classify("good")["value"] + 2), "100"]})
    scores = score_classes(classify, dataset)
    assert scores["mse"] == pytest.approx(4, abs=1e-4)
    assert scores["null_predictions"] == 1
    assert score_classes(classify, dataset.select([1])) == {"mean_score": 0, "null_predictions": 1}


def test_a_null_prediction_ranks_last():
    columns = {"label": ["1", "0"], "group": ["q", "q"]}
    logits = np.array([[0.0, 9.0], [9.0, 0.0]])
    scores = score_answers(
        [{"label": None}, {"label": "0"}], logits, columns, ["0", "1"], "single_label_classification"
    )
    assert scores["mrr"] == 0.5


def test_the_length_limit_applies_after_normalization():
    text = "\ufdfa" * 200_000
    with pytest.raises(InputError, match=r"Input 2: .*200,000 characters after NFKC"):
        build_pipeline("mma")([{"text": "a", "text_pair": "b"}, {"text": "a", "text_pair": text}])
    with pytest.raises(InputError, match=r"dataset\[1\]\['text'\]: .*after NFKC"):
        build_classifier(Dataset.from_dict({"text": ["a", text], "label": ["x", "y"]}))


@pytest.mark.parametrize("name", ["nse-sentence", "nse-lstm"])
def test_blank_text_has_no_label_and_no_confidence_in_the_stock_pipeline(name, tmp_path):
    CASES[name]().save(tmp_path)
    texts = ["", " \n", "a fine film"]
    *blank_predictions, prediction = transformers.pipeline("nse-classification", str(tmp_path))(texts)
    *stock_blank_predictions, stock_prediction = transformers.pipeline("text-classification", str(tmp_path))(texts)
    assert blank_predictions == [{"label": None, "score": None}] * 2
    assert [entry["score"] for entry in stock_blank_predictions] == [0.5, 0.5]
    assert prediction == pytest.approx(stock_prediction)
