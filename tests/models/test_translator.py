import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from transformers import AutoModelForSeq2SeqLM, Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_seq import NSEForConditionalGeneration, NSESeq2SeqConfig
from hf_seq.models import linear, softmax_loss
from hf_seq.models.translator_layers import drop
from tests.reference import translator as reference
from tests.support.families import translator

END, PAD = 0, 1
SOURCES = torch.tensor([[5, 6, 7, 8, 9, 3, END], [4, 4, END, PAD, PAD, PAD, PAD], [10, 2, 6, 7, END, PAD, PAD]])
LABELS = torch.tensor([[3, 4, END, -100, -100], [5, 6, 7, 8, END], [END, -100, -100, -100, -100]])
DETAILS = {"return_dict_in_generate": True, "output_scores": True}


@pytest.fixture(params=["lstm_lstm", "nse_lstm", "nse_nse"])
def model(request):
    sizes = {"vocab_size": 12, "hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 10}
    model = NSEForConditionalGeneration(NSESeq2SeqConfig(form=request.param, dropout=0, word_dropout=0, **sizes))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return model.eval()


@pytest.fixture(params=["small", "large"])
def products(request, monkeypatch):
    """Large products take other routes."""
    for name in ("MIN_PRODUCTS", "MIN_KERNEL_PRODUCTS", "MAX_KERNEL_ROWS") if request.param == "large" else ():
        monkeypatch.setattr(linear, name, 0)


def until_end(row):
    row = row.tolist()[1:]
    return row[: row.index(END) + 1]


def test_logits_and_gradients_equal_the_plain_equations(model, backend, products):
    output, total = model(SOURCES, labels=LABELS), 0
    for row, (source, labels) in enumerate(zip(SOURCES, LABELS, strict=True)):
        labels = labels[labels >= 0]
        expected = reference.logits(model, source[source != PAD], functional.pad(labels, (1, -1), value=PAD))
        assert_close(output.logits[row, : len(labels)], expected, atol=1e-4, rtol=1e-4)
        total = total + functional.cross_entropy(expected, labels, reduction="sum") / (LABELS >= 0).sum()
    weights = list(model.parameters())
    assert_close(torch.autograd.grad(output.loss, weights), torch.autograd.grad(total, weights), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_the_loss_alone_equals_that_of_the_logits(model, smoothing, monkeypatch):
    monkeypatch.setattr(softmax_loss, "CHUNK_LOGITS", 50)
    model.config.label_smoothing, weights = smoothing, list(model.double().train().parameters())
    alone, whole = (model(SOURCES, labels=LABELS, output_logits=wanted) for wanted in (False, True))
    expected = functional.cross_entropy(whole.logits.flatten(0, 1), LABELS.flatten(), label_smoothing=smoothing)
    assert alone.logits is None and (alone.loss.item(), whole.loss.item()) == pytest.approx([expected.item()] * 2)
    assert_close(torch.autograd.grad(3 * alone.loss, weights), torch.autograd.grad(3 * expected, weights))
    assert model(SOURCES, labels=torch.full_like(LABELS, -100), output_logits=False).loss == 0


def test_mixed_precision_gives_nearly_the_same_gradients(model):
    gradients = []
    for is_mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            loss = model(SOURCES, labels=LABELS, output_logits=False).loss
        gradients.append(torch.cat([own.flatten() for own in torch.autograd.grad(loss, list(model.parameters()))]))
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.15 * gradients[0].norm()


def test_no_position_sees_the_future(model, backend):
    previous = torch.randint(2, 12, (3, 6))
    logits = model(SOURCES, decoder_input_ids=previous).logits
    for cut in range(1, 6):
        changed = model(SOURCES, decoder_input_ids=torch.cat([previous[:, :cut], 13 - previous[:, cut:]], 1)).logits
        assert_close(changed[:, :cut], logits[:, :cut], atol=0, rtol=0)
        assert (changed[:, cut] - logits[:, cut]).abs().amax(1).min() > 1e-3


def test_padding_before_the_decoder_inputs_does_not_matter(model):
    previous = torch.tensor([[PAD, 4, 5]] * 3)
    padded, mask = functional.pad(previous, (2, 0), value=7), torch.tensor([[0, 0, 1, 1, 1]] * 3)
    found = model(SOURCES, decoder_input_ids=padded, decoder_attention_mask=mask).logits[:, 2:]
    assert_close(found, model(SOURCES, decoder_input_ids=previous).logits)


def test_a_cache_carries_on_and_can_be_taken_up_twice(model, products):
    previous = torch.randint(2, 12, (3, 6))
    whole = model.model(SOURCES, decoder_input_ids=previous)
    first = model.model(SOURCES, decoder_input_ids=previous[:, :4], use_cache=True)
    assert whole.cache is None
    for _ in range(2):
        rest = model.model(SOURCES, decoder_input_ids=previous[:, 4:], cache=first.cache)
        assert_close(torch.cat([first[0], rest[0]], 1), whole[0], atol=1e-4, rtol=1e-4)
        assert_close(rest.memory, whole.memory, atol=1e-4, rtol=1e-4)
    assert torch.equal(whole.memory, model.get_encoder()(SOURCES).memory) == (model.config.form != "nse_nse")


@pytest.mark.parametrize(
    "search",
    [
        {"num_beams": 1},
        {"num_beams": 3, "num_return_sequences": 3},
        {"num_beams": 1, "do_sample": True, "num_return_sequences": 2},
        {"num_beams": 2, "do_sample": True},
    ],
)
def test_cached_decoding_equals_uncached(model, search):
    results = []
    for use_cache in (True, False):
        torch.manual_seed(1)
        results.append(model.generate(SOURCES, use_cache=use_cache, max_new_tokens=8, **search, **DETAILS))
    assert_close(results[0].sequences, results[1].sequences)
    assert_close(results[0].scores, results[1].scores, atol=1e-4, rtol=1e-4)


def test_each_beam_has_the_score_of_its_own_words_whatever_its_batch(model):
    found = model.generate(SOURCES, num_beams=3, num_return_sequences=3, length_penalty=0.0, **DETAILS)
    assert (found.beam_indices[:, 1:] % 3 > 0).any()
    for at, (row, score) in enumerate(zip(found.sequences, found.sequences_scores, strict=True)):
        source, words = SOURCES[at // 3][SOURCES[at // 3] != PAD], torch.tensor(until_end(row))
        rescored = reference.logits(model, source, row[: len(words)]).log_softmax(1)[range(len(words)), words]
        assert score.item() == pytest.approx(rescored.sum().item(), abs=1e-3)
        alone = model.generate(source[None], num_beams=3, num_return_sequences=3, length_penalty=0.0)
        assert until_end(alone[at % 3]) == words.tolist()


@pytest.mark.parametrize("num_beams", [1, 3])
def test_a_loop_ends_at_a_limit_that_grows_with_its_source(model, num_beams, tmp_path):
    model.save_pretrained(tmp_path)
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert model.generation_config.num_beams == 5
    never_ending = {"suppress_tokens": [END, PAD], "num_beams": num_beams}
    sources = torch.cat([functional.pad(SOURCES, (0, 33), value=PAD), torch.full((1, 40), 5)])
    assert [len(until_end(row)) for row in model.generate(sources, **never_ending)] == [31, 19, 25, 130]
    assert model.generate(SOURCES, max_new_tokens=50, **never_ending).shape == (3, 51)
    model.generation_config.max_length = 9
    assert model.generate(SOURCES, **never_ending).shape == (3, 9)


@pytest.mark.parametrize("num_beams", [1, 2])
def test_generate_returns_attentions_and_states(model, num_beams):
    found = model.generate(SOURCES, num_beams=num_beams, output_attentions=True, output_hidden_states=True, **DETAILS)
    forced = model(SOURCES, decoder_input_ids=found.sequences[:, :1], output_attentions=True)
    for name, heads in (("cross_attentions", 2), ("decoder_attentions", 1)):
        [weights] = found[name][0]
        assert_close(weights[::num_beams], forced[name][0], atol=1e-5, rtol=1e-4)
        assert_close((forced[name][0] * (SOURCES != PAD)[:, None, None]).sum(3), torch.ones(3, heads, 1))
    assert len(found.encoder_attentions) == (model.config.form != "lstm_lstm")
    assert found.decoder_hidden_states[0][-1].shape == (3 * num_beams, 1, 8)


def test_embeddings_stay_tied(model, tmp_path):
    model.resize_token_embeddings(15)
    model.save_pretrained(tmp_path)
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert loaded.get_output_embeddings().weight is loaded.get_input_embeddings().weight
    assert_close(loaded(SOURCES, labels=LABELS).logits, model(SOURCES, labels=LABELS).logits)
    assert loaded(SOURCES, labels=LABELS).logits.shape[2] == 15


def test_an_overlong_source_is_refused(model):
    with pytest.raises(ValueError, match="5,001 tokens"):
        model.generate(torch.full((1, 5001), 5))


def test_dropout_keeps_the_mean():
    dropped = drop(torch.ones(3, 7, 9999), 0.3, True)
    assert (dropped.mean().item(), (dropped == 0).float().mean().item()) == pytest.approx((1, 0.3), abs=0.01)
    assert (dropped == 0).flatten()[:-3].view(-1, 4).float().mean(0).tolist() == pytest.approx([0.3] * 4, abs=0.01)


def test_the_stock_seq2seq_trainer_smooths_labels_and_generates(tmp_path):
    subject = translator("nse_nse", hidden_size=32)
    args = Seq2SeqTrainingArguments(
        tmp_path,
        max_steps=80,
        learning_rate=0.02,
        label_smoothing_factor=0.1,
        predict_with_generate=True,
        use_cpu=True,
        disable_tqdm=True,
    )
    examples = subject.examples[:4]
    trainer = Seq2SeqTrainer(subject.model, args, subject.collate, examples, processing_class=subject.tokenizer)
    trainer.train()
    result = trainer.predict(examples)
    assert [until_end(row) for row in result.predictions] == [example["labels"] for example in examples]
    assert result.metrics["test_loss"] > 0.5  # Smoothed targets have an entropy of their own.
    trainer.save_model()
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert loaded.generate(torch.full((1, 40), 5), suppress_tokens=[END]).shape[1] > 60
