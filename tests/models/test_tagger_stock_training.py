"""Stock training scripts cannot silently leave a part of a tagger untrained."""

import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForTokenClassification,
    Trainer,
    TrainingArguments,
    pipeline,
)

from hf_seq import RnnTaggerForTokenClassification, build_tagger, generate_flights
from hf_seq.models.head_monitor import MIN_TOLERATED_GAP
from tests.support.families import CASES, tagger

CHECKPOINTS = Path(__file__).parents[1] / "checkpoints"


def remove_intents(examples):
    return [{name: example[name] for name in ("input_ids", "labels")} for example in examples]


def train_with_stock_trainer(case, examples, output_directory, compute_loss_func=None, **options):
    arguments = TrainingArguments(
        output_directory, use_cpu=True, save_strategy="no", max_steps=2, learning_rate=0.01, **options
    )
    Trainer(case.model, arguments, case.collate, examples, compute_loss_func=compute_loss_func).train()


def run_backward_passes(case, schedule):
    """Run one backward pass for each entry of `schedule`, which says whether the batch has intents."""
    batch = case.collate(case.examples[:1])
    for has_intents in schedule:
        intent_ids = batch["intent_ids"] if has_intents else torch.tensor([-100])
        case.model.train()(**{**batch, "intent_ids": intent_ids}).loss.backward()


def compute_tag_loss(output, labels, num_items_in_batch=None):
    return functional.cross_entropy(output.logits.transpose(1, 2), labels)


def test_fine_tuning_on_slots_alone_removes_intents_and_keeps_tags(tmp_path):
    case = tagger()
    intents = case.model.config.intents
    train_with_stock_trainer(case, remove_intents(case.examples), tmp_path)
    case.save(tmp_path)
    batch = case.tokenizer(["fly to Oslo"], return_tensors="pt")
    with_intents = RnnTaggerForTokenClassification.from_pretrained(tmp_path, intents=intents)(**batch)
    reloaded, info = RnnTaggerForTokenClassification.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(info.values())
    for model in (case.model.eval(), reloaded):
        output = model(**batch)
        assert output.intent_logits is None
        assert_close(output.logits, with_intents.logits)
    prediction = pipeline("slot-filling", model=str(tmp_path), device="cpu")("fly to Oslo")
    assert (prediction["intent"], prediction["intent_score"]) == (None, None)

    case.model = reloaded
    train_with_stock_trainer(case, case.examples, tmp_path)
    assert (reloaded.config.intents, reloaded.config.stale_intents) == (intents, [])


@pytest.mark.parametrize(
    ("schedule", "keeps_intents"),
    [
        ([False], False),
        ([False, False, True, False, False], True),
        ([True] + [False] * (MIN_TOLERATED_GAP + 1), False),
        ([False] * MIN_TOLERATED_GAP + [True] + [False] * (MIN_TOLERATED_GAP + 1), True),
    ],
)
def test_intents_are_kept_when_only_some_batches_lack_them(schedule, keeps_intents):
    case = tagger()
    run_backward_passes(case, schedule)
    assert bool(case.model.config.intents) == keeps_intents


def test_intents_are_kept_while_the_encoder_is_not_trained():
    case = tagger()
    batch = case.collate(remove_intents(case.examples))
    case.model.eval()(**batch).loss.backward()
    case.model.train()(**batch)
    case.model.tagger.requires_grad_(False)
    case.model(**batch).loss.backward()
    assert case.model.config.intents


def test_a_single_intent_is_kept_although_its_gradient_is_zero():
    data = generate_flights(4).map(lambda _: {"intent": "book"})
    model, tokenizer = build_tagger(data, hidden_size=4, embedding_size=4)
    input_ids = tokenizer(["to Oslo"], return_tensors="pt")["input_ids"]
    model.train()(input_ids, labels=torch.zeros_like(input_ids), intent_ids=torch.tensor([0])).loss.backward()
    assert model.config.intents == ["book"]


def test_build_tagger_drops_intents_for_data_without_them_and_keeps_tag_scores():
    case = tagger()
    model, tokenizer = build_tagger(generate_flights(8).remove_columns("intent"), (case.model, case.tokenizer))
    batch = tokenizer(["fly to Oslo"], return_tensors="pt")
    output = model.eval()(**batch)
    assert output.intent_logits is None
    assert_close(output.logits, case.model(**batch).logits)


@pytest.mark.parametrize("options", [{"label_smoothing_factor": 0.1}, {"compute_loss_func": compute_tag_loss}])
@pytest.mark.parametrize(("crf", "message"), [(True, "CRF transitions get no"), (False, "intent head gets no")])
def test_external_loss_that_skips_a_head_is_rejected(options, crf, message, tmp_path):
    case = tagger(crf=crf)
    with pytest.raises(RuntimeError, match=message):
        train_with_stock_trainer(case, case.examples, tmp_path, **options)


def test_ignoring_the_returned_loss_is_rejected():
    case = tagger()
    batch = case.collate(case.examples)
    with pytest.raises(RuntimeError, match="CRF transitions get no"):
        compute_tag_loss(case.model.train()(**batch), batch["labels"]).backward()


@pytest.mark.parametrize("form", ["softmax", "frozen_crf", "auxiliary"])
def test_external_loss_that_reaches_every_head_is_accepted(form):
    case = tagger(crf=form != "softmax")
    if form == "frozen_crf":
        case.model.transitions.requires_grad_(False)
    batch = case.collate(case.examples)
    output = case.model.train()(batch["input_ids"], labels=batch["labels"])
    loss = compute_tag_loss(output, batch["labels"]) + functional.cross_entropy(
        output.intent_logits, batch["intent_ids"]
    )
    (loss + output.loss if form == "auxiliary" else loss).backward()
    assert all(parameter.grad.any() for parameter in case.model.parameters() if parameter.requires_grad)
    assert case.model.config.intents


@pytest.mark.parametrize("name", ["tagger", "classifier"])
@pytest.mark.parametrize("config_name", ["", "config.json"])
def test_model_from_released_config_has_the_checkpoints_spellings(name, config_name):
    model = AutoModel.from_config(AutoConfig.from_pretrained(CHECKPOINTS / name / config_name))
    assert_close(model.embeddings.spellings, AutoModel.from_pretrained(CHECKPOINTS / name).embeddings.spellings)


@pytest.mark.parametrize("name", ["lstm-crf", "nse-sentence"])
def test_model_from_config_alone_has_the_word_boundaries(name, tmp_path):
    case = CASES[name]()
    case.model.config.save_pretrained(tmp_path)
    model = AutoModel.from_config(AutoConfig.from_pretrained(tmp_path))
    assert_close(model.embeddings.spellings[:, 0], case.model.base_model.embeddings.spellings[:, 0])


def test_model_from_config_predicts_whole_words(tmp_path):
    case = tagger()
    case.save(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["continuation_token_ranges"]
    model = AutoModelForTokenClassification.from_config(AutoConfig.from_pretrained(tmp_path)).eval()
    model.classifier.bias.data[model.config.label2id["B-origin"]] = 10
    tag = pipeline("token-classification", model, tokenizer=case.tokenizer, aggregation_strategy="simple", device="cpu")
    assert [(slot["start"], slot["end"]) for slot in tag("qzx wvuk")] == [(0, 3), (4, 8)]
