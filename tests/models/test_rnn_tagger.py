import copy

import pytest
import torch
from huggingface_hub.errors import StrictDataclassError
from torch.nn.utils import prune
from torch.testing import assert_close
from transformers import DataCollatorForTokenClassification, Trainer, TrainingArguments

from hf_seq import RnnTaggerConfig, RnnTaggerForTokenClassification
from tests.reference import cells
from tests.reference.chains import is_valid_bio
from tests.support.families import tagger

CELLS = ["feedforward", "elman", "jordan", "lstm", "gru"]
TAGS = ["O", "B-a", "I-a", "B-b", "I-b"]


def small(**options):
    sizes = {"vocab_size": 12, "hidden_size": 6, "embedding_size": 5, "trigram_buckets": 7}
    model = RnnTaggerForTokenClassification(RnnTaggerConfig(id2label=dict(enumerate(TAGS)), **(sizes | options)))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return model.eval()


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("window", "layers"), [(1, 1), (5, 2)])
def test_states_and_gradients_equal_the_equations(cell, bidirectional, window, layers, backend):
    layers = 1 if cell == "jordan" else layers
    model = small(
        cell=cell, bidirectional=bidirectional, context_window=window, num_hidden_layers=layers, word_input="word"
    ).tagger
    # Enough rows to go four at a time, and enough words for their repeats to be looked for.
    rows = [[3, 4, 5, 6, 7], [8, 9], [2], *(torch.randint(2, 12, (1 + count % 5,)).tolist() for count in range(11))]
    input_ids = torch.tensor([row + [0] * (5 - len(row)) for row in rows])
    expected = torch.cat([cells.encode(model, model.embeddings.words.weight[row]) for row in rows])
    states = model(input_ids).last_hidden_state[input_ids > 0]
    assert_close(states, expected)
    weights = torch.randn_like(states)
    parameters = list(model.parameters())
    assert_close(
        *(torch.autograd.grad((own * weights).sum(), parameters) for own in (states, expected)), atol=1e-4, rtol=1e-4
    )
    with torch.no_grad():
        assert_close(model(input_ids).last_hidden_state[input_ids > 0], expected)


def test_the_lstm_kernel_holds_with_saturated_gates_and_over_many_steps():
    model = small(word_input="word").tagger
    model.embeddings.words.weight.data *= torch.logspace(-3, 3, 12)[:, None]
    input_ids = torch.randint(2, 12, (1, 500))
    expected = model(input_ids).last_hidden_state
    with torch.no_grad():
        assert_close(model(input_ids).last_hidden_state, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("cell", "layer", "name"),
    [("lstm", "", "weight_hh_l0"), ("elman", "", "weight_hh_l0"), ("jordan", "input", "weight")],
)
def test_a_pruned_cell_uses_its_current_weights(cell, layer, name):
    model, input_ids = small(cell=cell).tagger, torch.tensor([[3, 4, 5]])
    module = prune.l1_unstructured(model.layers[0].directions[0].get_submodule(layer), name, 0.5)
    getattr(module, f"{name}_orig").data.neg_()
    with torch.no_grad():
        pruned = model(input_ids).last_hidden_state
        prune.remove(module, name)
        assert_close(pruned, model(input_ids).last_hidden_state)


@pytest.mark.parametrize("layer", ["output", "feedback"])
def test_a_jordan_network_scores_through_its_pruned_layers(layer):
    model, input_ids = small(cell="jordan"), torch.tensor([[3, 4, 5]])
    module = prune.l1_unstructured(model.tagger.layers[0].directions[1].get_submodule(layer), "weight", 0.5)
    module.weight_orig.data.neg_()
    pruned = model(input_ids).logits
    prune.remove(module, "weight")
    assert_close(pruned, model(input_ids).logits, atol=1e-4, rtol=1e-4)


def test_a_one_way_jordan_network_feeds_back_its_own_output():
    model = small(cell="jordan", bidirectional=False, crf=False, word_input="word", dropout=0, word_dropout=0).train()
    cell, vectors = model.tagger.layers[0].directions[0], model.tagger.embeddings.words.weight
    first, second = model(torch.tensor([[3, 4]])).logits[0]
    assert_close(second, cell.output(torch.tanh(cell.input(vectors[4]) + cell.feedback(first.softmax(0)))))


@pytest.mark.parametrize("cell", CELLS)
def test_only_recurrent_cells_remember_and_one_way_cells_do_not_look_ahead(cell):
    model = small(cell=cell, bidirectional=False, crf=False, intents=["x", "y"], dropout=0, word_dropout=0).train()
    arrive, leave, other_end = model(torch.tensor([[3, 5, 6], [4, 5, 6], [3, 5, 7]])).logits[:, 1]
    assert torch.allclose(arrive, leave) == (cell == "feedforward")
    assert_close(arrive, other_end)


@pytest.mark.parametrize("crf", [False, True])
def test_the_argmax_is_valid_bio_over_spelled_words_too(crf, backend):
    subject = tagger(crf=crf)
    subject.model.classifier.weight.data *= 30
    batch = subject.tokenizer(["qzx wvu to Oslo kkk 12", "zzyzx"], padding=True, return_tensors="pt")
    for ids, path in zip(batch["input_ids"], subject.model(**batch).logits.argmax(-1), strict=True):
        assert is_valid_bio([subject.model.config.tags[tag] for tag in path[ids > 0]])


def test_masked_tokens_are_as_if_absent(backend):
    model = small()
    plain = model(torch.tensor([[5, 6]]), labels=torch.tensor([[1, 2]]))
    for ids, mask, labels in [([0, 5, 6], [0, 1, 1], [-100, 1, 2]), ([5, 9, 6], [1, 0, 1], [1, 3, 2])]:
        output = model(torch.tensor([ids]), torch.tensor([mask]), torch.tensor([labels]))
        assert_close(output.logits[torch.tensor([mask]).bool()], plain.logits[0])
        assert_close(output.loss, plain.loss)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("crf", [False, True])
@pytest.mark.parametrize("width", [0, 3])
def test_empty_and_unlabelled_rows_give_no_loss(cell, crf, width):
    model = small(cell=cell, crf=crf).train()
    input_ids = torch.tensor([[0] * width, [4] * width], dtype=torch.long)
    output = model(input_ids, labels=torch.full_like(input_ids, -100))
    output.loss.backward()
    assert output.logits.shape == (2, width, 5) and output.loss == 0
    assert all(own.grad is None or not own.grad.any() for own in model.parameters())


def test_stock_trainer_reports_a_loss_for_data_without_intents(tmp_path):
    subject = tagger()
    examples = [{name: example[name] for name in ("input_ids", "labels")} for example in subject.examples]
    collator = DataCollatorForTokenClassification(subject.tokenizer)
    assert (
        Trainer(subject.model, TrainingArguments(tmp_path, use_cpu=True), collator).evaluate(examples)["eval_loss"] > 0
    )


def test_added_tokens_leave_other_outputs_alone():
    subject = tagger()
    batch = subject.tokenizer(["to Zurich"], return_tensors="pt")
    before = subject.model(**batch).logits
    subject.tokenizer.add_tokens(["maglev"])
    subject.model.resize_token_embeddings(len(subject.tokenizer))
    assert_close(subject.model(**batch).logits, before)
    assert subject.model(**subject.tokenizer(["by maglev"], return_tensors="pt")).logits.isfinite().all()


def test_frozen_word_vectors_stay_frozen_after_a_reload(tmp_path):
    small(freeze_word_embeddings=True).save_pretrained(tmp_path)
    model = RnnTaggerForTokenClassification.from_pretrained(tmp_path).train()
    before = copy.deepcopy(model.tagger.embeddings)
    model(torch.tensor([[3, 4]]), labels=torch.tensor([[1, 2]])).loss.backward()
    torch.optim.AdamW(model.parameters()).step()
    assert torch.equal(model.tagger.embeddings.words.weight, before.words.weight)
    assert not torch.equal(model.tagger.embeddings.trigrams.weight, before.trigrams.weight)


@pytest.mark.parametrize(
    "options",
    [
        {"cell": "rnn"},
        {"context_window": 2},
        {"cell": "jordan", "num_hidden_layers": 2},
        {"dropout": 1},
        {"hidden_size": 0},
    ],
)
def test_impossible_configs_are_refused(options):
    with pytest.raises(StrictDataclassError):
        RnnTaggerConfig(**options)


def test_stock_loading_with_other_labels(tmp_path):
    small(cell="jordan").save_pretrained(tmp_path)
    labels = {0: "O", 1: "I-x", 2: "B-x"}
    model = RnnTaggerForTokenClassification.from_pretrained(tmp_path, id2label=labels, ignore_mismatched_sizes=True)
    assert model.config.label2id == {"O": 0, "I-x": 1, "B-x": 2}
    assert 0 < model(torch.tensor([[3, 4]]), labels=torch.tensor([[2, 1]])).loss < 10
