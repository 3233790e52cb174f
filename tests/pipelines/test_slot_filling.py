import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from hf_seq import InputError, SlotFillingPipeline, build_tagger
from hf_seq.data.tags import find_spans
from hf_seq.pipelines import batched
from tests.support.families import tagger


@pytest.fixture(scope="module")
def fill(demo_model):
    return pipeline("slot-filling", model=str(demo_model), device="cpu")


@pytest.fixture(scope="module")
def untrained():
    torch.manual_seed(0)
    return tagger()


def values(answer):
    return [(slot["slot"], slot["value"]) for slot in answer["slots"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("arrive Taipei on November 2nd", [("destination", "Taipei"), ("date", "November 2nd")]),
        ("leave Taipei on November 2nd", [("origin", "Taipei"), ("date", "November 2nd")]),
        ("Fly to Boston?", [("destination", "Boston")]),
        ("FROM  St. Louis,\tto NEW YORK.", [("origin", "St. Louis"), ("destination", "NEW YORK")]),
        ('I need a ticket to "Oslo" at 6:30 pm!', [("destination", "Oslo"), ("time", "6:30 pm")]),
        ("show me flights from Zanzibar to Oslo", [("origin", "Zanzibar"), ("destination", "Oslo")]),
    ],
)
def test_raw_text(fill, text, expected):
    answer = fill(text)
    assert values(answer) == expected
    assert all(
        text[slot["start"] : slot["end"]] == slot["value"] and 0.5 < slot["score"] <= 1 for slot in answer["slots"]
    )


def test_the_intent(fill):
    assert [answer["intent"] for answer in fill(["what is the fare to Oslo", "which flights leave Rome"])] == [
        "ask_fare",
        "find_flights",
    ]


def by_rule(rules):
    """A pipeline whose tagger gives these words these tags, and every other word O."""
    data = Dataset.from_dict({"words": [[*rules, "a", "b"]], "tags": [[*rules.values(), "B-city", "I-city"]]})
    model, tokenizer = build_tagger(
        data, min_count=1, cell="feedforward", word_input="word", crf=False, embedding_size=3, hidden_size=3
    )
    with torch.no_grad():
        model.tagger.layers[0].directions[0].weight.copy_(torch.eye(3))
        model.classifier.weight.copy_(9 * torch.eye(3))
        table = model.get_input_embeddings().weight.copy_(torch.eye(3)[0])
        for word, tag in rules.items():
            table[tokenizer.vocab[word]] = torch.eye(3)[model.config.label2id[tag]]
    return SlotFillingPipeline(model, tokenizer, device="cpu")


@pytest.mark.parametrize(
    ("rules", "text", "offsets"),
    [
        ({"köln": "B-city"}, "İ\u200c to Ko\u0308ln", [(6, 11)]),
        ({"café": "B-city"}, "🙂 cafe\u0301 now", [(2, 7)]),
        ({"北": "B-city", "京": "I-city"}, "飞往北京", [(2, 4)]),
        ({"oslo": "B-city", "rome": "B-city"}, "oslo rome", [(0, 4), (5, 9)]),
        ({"pad": "B-city"}, "a [PAD] b", [(3, 6)]),
    ],
)
def test_offsets_point_into_the_text_as_given(rules, text, offsets):
    answer = by_rule(rules)(text)
    assert [(slot["start"], slot["end"]) for slot in answer["slots"]] == offsets
    assert answer["intent"] is None


def test_a_slot_is_only_as_certain_as_its_end():
    fill = by_rule({"new": "B-city", "york": "I-city"})
    fill.model.get_input_embeddings().weight.data[fill.tokenizer.vocab["york"]] = torch.tensor([1, 0, 0.99])
    sure, unsure = (answer["slots"][0] for answer in fill(["new one", "new york"]))
    assert sure["value"] == unsure["value"] == "new" and sure["score"] > 0.99 and 0.5 < unsure["score"] < 0.55


@given(texts=st.lists(st.text("ab to,Oslo飞\u0301\u200c\t", max_size=20), min_size=1, max_size=8))
def test_batches_give_the_slots_of_forward(untrained, texts):
    fill = SlotFillingPipeline(untrained.model, untrained.tokenizer, device="cpu")
    for text, answer in zip(texts, fill(texts, batch_size=5), strict=True):
        inputs = untrained.tokenizer(text, return_offsets_mapping=True)
        logits = untrained.model(torch.tensor([inputs["input_ids"]], dtype=torch.long)).logits[0]
        spans = find_spans([untrained.model.config.tags[tag] for tag in logits.argmax(-1)])
        expected = [(slot, inputs["offset_mapping"][start][0]) for slot, start, _ in spans if slot]
        if not text.strip(" \u0301\u200c\t"):
            expected = []
        assert answer["text"] == text
        assert [(slot["slot"], slot["start"]) for slot in answer["slots"]] == expected


def test_blank_inputs_iterators_and_data_set_columns(fill, monkeypatch):
    monkeypatch.setattr(batched, "STREAM_CHUNK", 2)
    texts = ["", " ", "to Oslo"]
    for inputs in (texts, iter(texts), Dataset.from_dict({"text": texts})["text"]):
        assert [values(answer) for answer in fill(inputs)] == [[], [], [("destination", "Oslo")]]
    assert fill([]) == []


@pytest.mark.parametrize("text", ["", " \t\r\n", "\u200b\ufeff", "\x00\x1b\x7f", "\u3164", "\u00a0\ufe0f"])
def test_blank_text_has_no_intent_and_no_slots(untrained, text):
    fill = SlotFillingPipeline(untrained.model, untrained.tokenizer, device="cpu")
    expected = {"text": text, "intent": None, "intent_score": None, "slots": []}
    blank_prediction, emoji_prediction = fill([text, text + "🙂"])
    assert fill(text) == blank_prediction == expected
    assert emoji_prediction["intent"] in untrained.model.config.intents


def test_an_error_numbers_its_input_across_chunks(untrained, monkeypatch):
    monkeypatch.setattr(batched, "STREAM_CHUNK", 2)
    fill = SlotFillingPipeline(untrained.model, untrained.tokenizer, device="cpu")
    with pytest.raises(InputError, match=r"Input 4: .*200,000 characters after NFKC"):
        fill(["a", "b", "c", "\ufdfa" * 200_000])


def test_labels_renamed_after_building_the_pipeline_are_used():
    fill = by_rule({"oslo": "B-city"})
    fill.model.config.id2label = {0: "O", 1: "B-town", 2: "I-town"}
    assert values(fill("to oslo")) == [("town", "oslo")]


@pytest.mark.parametrize("operand", ["tags", "words", "rows", "lengths", "intents"])
def test_model_outputs_of_the_wrong_shape_are_rejected(untrained, monkeypatch, operand):
    words, logits, intent_logits = untrained.model.decode_words(torch.tensor([[5, 6]]))
    outputs = {
        "tags": (words, logits.repeat(1, 1, 2), intent_logits),
        "words": (words, logits[:, :1], intent_logits),
        "rows": (words._replace(lengths=words.lengths.repeat(2)), logits, intent_logits),
        "lengths": (words._replace(lengths=words.lengths + 1), logits, intent_logits),
        "intents": (words, logits, intent_logits.repeat(1, 2)),
    }
    monkeypatch.setattr(untrained.model, "decode_words", lambda input_ids: outputs[operand])
    with pytest.raises(ValueError, match=r"must (have shape|be at most) .*, got"):
        SlotFillingPipeline(untrained.model, untrained.tokenizer, device="cpu")("to Oslo")


def test_a_tokenizer_larger_than_the_vocabulary_is_rejected(untrained):
    with pytest.raises(ValueError, match=f"tokenizer has {len(untrained.tokenizer)} tokens.*vocab_size"):
        SlotFillingPipeline(by_rule({}).model, untrained.tokenizer, device="cpu")


def test_long_text_is_read_whole_or_refused(fill):
    assert len(fill("from Rome to Oslo " * 2000)["slots"]) == 4000
    with pytest.raises(InputError, match="200,000"):
        fill("a" * 200_001)
    with pytest.raises(TypeError, match="found list"):
        fill([["to", "Oslo"]])


@pytest.mark.parametrize("strategy", ["simple", "first"])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_the_stock_pipeline_finds_the_same_slots(fill, demo_model, strategy, batch_size):
    texts = ["", " ", "Show me flights from Zanzibar to São Paulo?", "leave Taipei on November 2nd"]
    stock = pipeline("token-classification", model=str(demo_model), aggregation_strategy=strategy, device="cpu")
    for found, answer in zip(stock(texts, batch_size=batch_size), fill(texts), strict=True):
        assert [(slot["entity_group"], slot["word"], slot["start"], slot["end"]) for slot in found] == [
            (slot["slot"], slot["value"].lower(), slot["start"], slot["end"]) for slot in answer["slots"]
        ]


def test_a_saved_pipeline_loads_without_remote_code(fill, tmp_path):
    fill.save_pretrained(tmp_path)
    assert pipeline("slot-filling", model=str(tmp_path), device="cpu")("to Oslo") == fill("to Oslo")


def test_an_unknown_word_is_one_entity_though_every_training_value_was_one_word():
    model, tokenizer = build_tagger(Dataset.from_dict({"words": [["oslo"]], "tags": [["B-city"]]}))
    model.classifier.bias.data[model.config.label2id["B-city"]] = 9
    stock = pipeline("token-classification", model.eval(), tokenizer=tokenizer, aggregation_strategy="simple")
    assert [entity["word"] for entity in stock("Berlin Rome")] == ["berlin", "rome"]
