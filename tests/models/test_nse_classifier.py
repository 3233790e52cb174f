import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel, AutoTokenizer, pipeline

from hf_seq import NSEConfig, NSEModel, build_word_tokenizer
from hf_seq.adversary import Adversary
from hf_seq.data.word_tokenizer import SENTENCE_END
from hf_seq.models import runs
from hf_seq.models.nse import NSE
from tests.reference import nse as reference
from tests.reference.pointers import lstm_step
from tests.support.families import CASES, classifier

POOLS = {"last": lambda rows: rows[-1], "max": lambda rows: rows.amax(0), "mean": lambda rows: rows.mean(0)}


def vectors_of(subject, text):
    """Word by word, so that nothing of the model's own splitting is used."""
    embeddings, rows = subject.model.nse.embeddings, []
    for word in text.split():
        ids = torch.tensor([subject.tokenizer(word, add_special_tokens=False)["input_ids"]])
        rows.append(embeddings(embeddings.read(ids, torch.ones_like(ids).bool()))[0, 0])
    return torch.stack(rows)


def outputs_of(encoder, inputs, extra=()):
    if isinstance(encoder, NSE):
        return reference.encode(encoder, inputs, [inputs, *extra])[0]
    state, outputs = [(torch.zeros(inputs.shape[1]),) * 2], []
    for row in inputs:
        state = lstm_step(encoder.lstm, row, state)
        outputs.append(state[0][0])
    return torch.stack(outputs)


def assert_logits(subject, features, *texts):
    model = subject.model
    found = model(**subject.tokenizer(*texts, return_tensors="pt")).logits[0]
    assert_close(found, model.classifier(model.hidden(features).relu()), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("pooling", POOLS)
def test_a_sentence_is_its_pooled_outputs(pooling):
    subject, text = classifier("sentence", pooling=pooling), "the plot was quixotic . not dull"
    assert_logits(subject, POOLS[pooling](outputs_of(subject.model.nse.encoder, vectors_of(subject, text))), text)


@pytest.mark.parametrize("form", ["pair", "mma", "mma_attention"])
def test_pairs_follow_the_paper(form):
    subject, texts = classifier(form, pooling="last", mark_matches=False), ("the plot was dull", "zany cast")
    model, (first, second) = subject.model, (vectors_of(subject, text) for text in texts)
    premise, memories, _ = reference.encode(model.nse.encoder, first, [first])
    p, h = premise[-1], outputs_of(model.second, second, memories if form != "pair" else [])[-1]
    if form == "mma_attention":
        p = torch.cat([model.score((model.key(own) + model.query(h)).relu()) for own in premise]).softmax(0) @ premise
    assert_logits(subject, torch.cat([p, h, p - h, p * h]), *texts)
    batch = subject.tokenizer(
        ["a", texts[0]], ["a long film about a cast", texts[1]], padding=True, return_tensors="pt"
    )
    states = model(**batch, output_hidden_states=True).hidden_states[-1][1]
    assert_close(states[states.any(1)].unique_consecutive(dim=0)[[0, 3, 5]], torch.stack([premise[0], premise[-1], h]))
    with pytest.raises(ValueError, match="two texts"):
        model(**subject.tokenizer("alone", return_tensors="pt"))


@pytest.mark.parametrize("pooling", POOLS)
@pytest.mark.parametrize("form", ["nse_nse", "nse_lstm"])
def test_documents_are_read_whole_in_parts(form, pooling, monkeypatch):
    monkeypatch.setattr(runs, "FREE_PADDING", 0)
    subject = classifier(form, pooling=pooling, max_sentence_words=4, max_document_sentences=3)
    model, pool = subject.model, POOLS[pooling]
    parts = ["dull plot .", "the cast was", "very very good", "i thought so !", "weak", "the end"]
    sentences = torch.stack([pool(outputs_of(model.nse.encoder, vectors_of(subject, part))) for part in parts])
    sections = [outputs_of(model.document, own) for own in sentences.split(3 if form == "nse_nse" else 6)]
    features = sum(own[-1] for own in sections) / len(sections) if pooling == "last" else pool(torch.cat(sections))
    assert_logits(subject, features, "Dull plot. The cast was very very good I thought so! Weak<br /><br />The end")


def test_a_long_text_is_linear_work_and_no_load_on_its_batch(monkeypatch):
    subject, shapes, forward = classifier("nse_nse"), [], NSE.forward
    monkeypatch.setattr(NSE, "forward", lambda self, *own: shapes.append(own[1].shape) or forward(self, *own))
    batch = subject.tokenizer(["good " * 20_000, *["dull plot"] * 30], padding=True, return_tensors="pt")
    with torch.no_grad():
        assert subject.model(**batch).logits.isfinite().all()
    assert max(length for _, length in shapes) <= 64 and sum(rows * length for rows, length in shapes) < 22_000
    with pytest.raises(ValueError, match="20,000 words"):
        classifier("sentence").model(batch["input_ids"][:1])


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Good. Bad!  So? yes", 4),
        ("Mr. Bean vs. Dr. No, e.g. at 3.5 stars.", 1),
        ('He said "no." Then left\nnext<br />last <sssss> one', 5),
        (f"a {SENTENCE_END} b [END] c", 1),
        ("很好。不错！好。", 3),
        ("No it isn't. It was John's.\tBad", 3),
    ],
)
def test_the_saved_tokenizer_marks_sentences(text, sentences, tmp_path):
    build_word_tokenizer([text], mark_sentences=True).save_pretrained(tmp_path)
    tokens = AutoTokenizer.from_pretrained(tmp_path)(text).tokens()
    assert tokens.count(SENTENCE_END) == sentences - 1 and tokens.count("[END]") == 1


@pytest.mark.parametrize("name", ["nse-sentence", "nse-nse", "nse-lstm", "nse-mma-attention"])
def test_the_stock_pipelines(name, tmp_path):
    subject = CASES[name]()
    subject.save(tmp_path)
    texts = ["", " ", "hi", "The plot was dull. Zany cast!"]
    inputs = [{"text": text, "text_pair": text[:5] or " "} for text in texts] if "mma" in name else texts
    classify = pipeline("text-classification", model=str(tmp_path))
    alone = [classify([own])[0] for own in inputs]
    for found, expected in zip(classify(inputs, batch_size=4), alone, strict=True):
        assert found == {"label": expected["label"], "score": pytest.approx(expected["score"], abs=1e-5)}
    features = pipeline("feature-extraction", model=str(tmp_path))(texts[3], return_tensors=True)
    tokens = subject.tokenizer(texts[3], return_tensors="pt")
    assert features.shape == (1, tokens["input_ids"].shape[1], 12)
    assert_close(features, AutoModel.from_pretrained(tmp_path)(**tokens).last_hidden_state)
    empty = subject.tokenizer([""], [""] if "mma" in name else None, return_tensors="pt")
    subject.model.train()(**empty, labels=torch.tensor([0])).loss.backward()


def test_memories_can_be_shared_and_added():
    first, second = (NSEModel(NSEConfig(hidden_size=6, num_extra_memories=count)).eval() for count in (0, 2))
    ids, other = torch.tensor([[0, 5, 6, 7], [8, 9, 3, 4]]), torch.tensor([[4, 5], [6, 0]])
    premise, notes = first(ids), torch.randn(2, 5, 6)
    found = second(
        other,
        memory=premise.memory,
        memory_mask=premise.memory_mask,
        extra_memories=[notes, notes[:, :1]],
        output_attentions=True,
    )
    memories = [premise.memory[0, :3], notes[0], notes[0, :1]]
    outputs, final, weights = reference.encode(second.encoder, second.embeddings.words(other[0]), memories)
    assert_close(found.last_hidden_state[0], outputs)
    assert_close([found.memory[0, :3], *(own[0] for own in found.extra_memories)], final)
    assert_close([found.attentions[0][0, :, :3], found.attentions[1][0]], weights[:2])


def test_smoothed_ratings_weigh_neighbours_by_their_distance():
    subject = classifier("sentence", "regression")
    config = NSEConfig(**subject.model.config.to_dict() | {"id2label": dict(enumerate("1234")), "problem_type": None})
    config.rating_smoothing = 0.2
    output = type(subject.model)(config)(torch.tensor([[5, 6]]), labels=torch.tensor([1]))
    weights = torch.tensor([0.2, 1, 0.2, 0.2**4])
    assert_close(output.loss, -(weights / weights.sum()) @ output.logits[0].log_softmax(0))


def test_the_adversary_moves_each_text_by_its_own_norm():
    subject, seen = CASES["nse-lstm"](), []
    model, batch = subject.model, subject.collate(subject.examples[:3])
    read = model.nse.read
    model.nse.read = lambda *own: seen.append(read(*own)) or seen[-1]
    Adversary(model.nse.embeddings, 0.1).train_twice(lambda: model(**batch).loss.backward())
    for row in range(3):
        before, after = (own.vectors[own.rows == row] for own in seen)
        assert_close((after - before).norm(), 0.1 * before.norm())


def test_folding_the_projection_changes_no_output(tmp_path):
    subject = classifier("nse_lstm", table_size=20)
    batch = subject.collate(subject.examples)
    expected = subject.model(**batch).logits
    subject.model.nse.embeddings.fold_projection()
    subject.model.save_pretrained(tmp_path)
    loaded = type(subject.model).from_pretrained(tmp_path)
    assert loaded.get_input_embeddings().embedding_dim == 12
    assert_close(loaded(**batch).logits, expected)


def test_hidden_states_are_the_word_vectors_and_the_outputs():
    model, ids = classifier("sentence", word_input="word").model.nse, torch.tensor([[5, 6]])
    output = model(ids, output_hidden_states=True)
    assert_close(output.hidden_states, (model.get_input_embeddings()(ids), output.last_hidden_state))


@pytest.mark.parametrize("form", ["sentence", "nse_nse"])
def test_a_classifier_gives_its_encoders_hidden_states(form):
    subject = classifier(form)
    batch = subject.tokenizer(["", "the plot was quixotic. not dull"], padding=True, return_tensors="pt")
    found, expected = (own(**batch, output_hidden_states=True) for own in (subject.model, subject.model.nse))
    assert_close(found.hidden_states, expected.hidden_states)
