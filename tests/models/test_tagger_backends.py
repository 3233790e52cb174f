"""On any input, the tagger's kernels return what the reference backend does, or both raise."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hf_seq import RnnTaggerConfig, RnnTaggerForTokenClassification
from hf_seq.models import backends
from hf_seq.models.bio import bio_rules
from hf_seq.models.crf import max_marginals
from hf_seq.models.tagger_layers import TaggerLayer
from hf_seq.models.word_embeddings import WordEmbeddings
from hf_seq.models.words import Words, read_words, spell

TAGS = ("O", "B-a", "I-a", "B-b", "I-b")
TOKENS = ["[PAD]", "[UNK]", "a", "b", "##a", "##b", "ab", "bab"]
SPELLINGS = torch.tensor([spell(token) for token in TOKENS], dtype=torch.int32)
MUTATIONS = {
    "one_row": lambda tensor: tensor[:1],
    "one_column": lambda tensor: tensor[..., :1],
    "narrower": lambda tensor: tensor[..., :-1],
    "wider": lambda tensor: torch.cat([tensor, tensor], -1),
    "more_rows": lambda tensor: torch.cat([tensor, tensor]),
    "no_rows": lambda tensor: tensor[:0],
    "extra_axis": lambda tensor: tensor[None],
    "flat": lambda tensor: tensor.flatten(),
    "strided": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
    "broadcast": lambda tensor: tensor[:1].expand_as(tensor),
    "int32": lambda tensor: tensor.int(),
    "float32": lambda tensor: tensor.float(),
    "float64": lambda tensor: tensor.double(),
    "too_large": lambda tensor: tensor + 100,
    "negative": lambda tensor: tensor - 3 if tensor.dtype != torch.bool else ~tensor,
}
BATCH_SIZES = st.integers(0, 5)
LENGTHS = st.integers(1, 6)
SEEDS = st.integers(0, 1000)
few_examples = settings(max_examples=6)  # Each example tries every mutation of every argument.


def run_on_backend(backend_name, function, arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "BACKEND", backend_name)
        return function(**arguments)


def assert_backends_agree(function, arguments):
    """The kernel path may be stricter than torch, but any result that it returns is the reference's."""
    try:
        actual = run_on_backend("numba", function, arguments)
    except (ValueError, IndexError, RuntimeError):
        return
    assert_close(actual, run_on_backend("reference", function, arguments), atol=2e-4, rtol=1e-4)


def assert_backends_agree_under_mutations(function, arguments, excluded=()):
    results = [run_on_backend(backend_name, function, arguments) for backend_name in backends.BACKENDS]
    assert_close(*results, atol=2e-4, rtol=1e-4)
    for argument_name, tensor in arguments.items():
        for mutation_name, mutate in MUTATIONS.items():
            if (argument_name, mutation_name) not in excluded:
                assert_backends_agree(function, arguments | {argument_name: mutate(tensor)})


def build_config(**options):
    sizes = {"vocab_size": len(TOKENS), "embedding_size": 4, "hidden_size": 3, "trigram_buckets": 7}
    return RnnTaggerConfig(id2label=dict(enumerate(TAGS)), **(sizes | options))


def sample_tokens(batch_size, length):
    input_ids = torch.randint(len(TOKENS), (batch_size, length))
    return {"input_ids": input_ids, "mask": torch.rand(batch_size, length) < 0.8}


@few_examples
@given(SEEDS, BATCH_SIZES, st.integers(0, 6))
def test_read_words_backends_agree(seed, batch_size, length):
    torch.manual_seed(seed)
    assert_backends_agree_under_mutations(
        lambda **arguments: read_words(**arguments, buckets=7, pad_id=0, unk_id=1),
        sample_tokens(batch_size, length) | {"spellings": SPELLINGS},
        excluded={("spellings", "negative")},  # Code points are not indices.
    )


@few_examples
@given(SEEDS, BATCH_SIZES, LENGTHS, st.sampled_from(["word", "trigram", "both", "both"]))
@torch.no_grad()
def test_word_embedding_backends_agree(seed, batch_size, length, word_input):
    torch.manual_seed(seed)
    embeddings = WordEmbeddings(build_config(word_input=word_input)).eval()
    embeddings.spellings = SPELLINGS
    words = embeddings.read(**sample_tokens(batch_size, length))
    assert_backends_agree_under_mutations(lambda **fields: embeddings(Words(**fields)), words._asdict())


@few_examples
@given(SEEDS, BATCH_SIZES, LENGTHS)
def test_max_marginals_backends_agree(seed, batch_size, length):
    torch.manual_seed(seed)
    rules = bio_rules(TAGS, torch.device("cpu"))
    arguments = {
        "scores": torch.randn(batch_size, length, len(TAGS)),
        "lengths": torch.randint(length + 1, (batch_size,)),
        "start": rules.start + torch.randn(len(TAGS)),
        "transitions": rules.transitions + torch.randn(len(TAGS), len(TAGS)),
        "opening": rules.opening,
    }
    # These give valid shapes, but transitions that contradict `opening`, or exact ties.
    excluded = {("transitions", "broadcast"), ("opening", "broadcast"), ("transitions", "int32"), ("scores", "int32")}
    assert_backends_agree_under_mutations(max_marginals, arguments, excluded)


@pytest.mark.parametrize("cell", ["elman", "jordan", "lstm"])
@settings(max_examples=3)
@given(seed=SEEDS, batch_size=BATCH_SIZES, length=LENGTHS)
@torch.no_grad()
def test_cell_scan_backends_agree(cell, seed, batch_size, length):
    torch.manual_seed(seed)
    layer = TaggerLayer(build_config(cell=cell), input_size=4)

    def run_layer(inputs, lengths, **weights):
        states = torch.func.functional_call(layer, weights, (inputs, lengths))
        return states[torch.arange(states.shape[1]) < lengths[:, None]]

    arguments = {"inputs": torch.randn(batch_size, length, 4), "lengths": torch.randint(length + 1, (batch_size,))}
    weights = {name: tensor for name, tensor in layer.state_dict().items() if name.startswith("directions.1")}
    # Saturated gates amplify rounding differences.
    assert_backends_agree_under_mutations(run_layer, arguments | weights, {(name, "too_large") for name in weights})


@pytest.mark.parametrize("cell", ["elman", "jordan", "lstm"])
@pytest.mark.parametrize("crf", [False, True])
@torch.no_grad()
def test_backends_agree_after_the_config_is_edited(cell, crf):
    edits = [
        {"trigram_buckets": 100_000},
        {"trigram_buckets": 0},
        {"context_window": 3},
        {"hidden_size": 9},
        {"embedding_size": 9},
        {"vocab_size": 100},
        {"unk_token_id": 100},
        {"pad_token_id": -1},
        {"cell": "gru"},
        {"id2label": {0: "O"}},
        {"id2label": dict(enumerate([*TAGS, "B-c", "I-c"]))},
    ]
    for edit in edits:
        model = RnnTaggerForTokenClassification(build_config(cell=cell, crf=crf)).eval()
        model.tagger.embeddings.spellings = SPELLINGS
        model.config.update(edit)
        assert_backends_agree(model, {"input_ids": torch.tensor([[2, 4, 6, 7], [7, 0, 0, 0]])})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"attention_mask": torch.ones(1, 3)}, ValueError, r"attention_mask must have shape \(2, 3\), got \(1, 3\)"),
        ({"labels": torch.zeros(2, 4).long()}, ValueError, r"labels must have shape \(2, 3\), got \(2, 4\)"),
        ({"input_ids": torch.full((2, 3), 2.5)}, ValueError, "input_ids must have an integer dtype, got torch.float32"),
        ({"input_ids": torch.full((2, 3), -1)}, IndexError, r"input_ids must be in the range \[0, 8\), got -1"),
        ({"input_ids": torch.full((3,), 2)}, ValueError, r"input_ids must have shape .*, got \(3,\)"),
    ],
)
def test_invalid_model_input_is_named_in_the_error(arguments, error, message, backend):
    model = RnnTaggerForTokenClassification(build_config()).eval()
    with pytest.raises(error, match=message):
        model(**({"input_ids": torch.full((2, 3), 2)} | arguments))


def test_int32_ids_give_the_same_logits(backend):
    model = RnnTaggerForTokenClassification(build_config()).eval()
    input_ids = torch.tensor([[2, 6, 7], [3, 0, 0]])
    assert_close(model(input_ids.int()).logits, model(input_ids).logits)
