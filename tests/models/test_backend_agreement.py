"""On any shapes and dtypes, an operation's Numba backend returns the reference backend's result or raises."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from hf_seq import NSE, Memory, NSEConfig, NSEModel
from hf_seq.models import backends
from hf_seq.models import linear as linear_module
from hf_seq.models.additive_scores import AdditiveScores
from hf_seq.models.linear import Multiplier, linear
from hf_seq.models.lstm import step_lstm
from hf_seq.models.pointer_history import History
from tests.support.families import CASES

DTYPES = (torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.bool)
MUTATIONS = ("one_row", "resize", "add_axis", "drop_axis", "dtype", "strides")


def create_tensor(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype)
    return (torch.rand(shape) < 0.8).to(dtype)


@st.composite
def sample_operands(draw, *specifications):
    """Return a tensor for each `(shape, dtype)`, after up to two changes to their shapes, dtypes or strides."""
    torch.manual_seed(draw(st.integers(0, 100)))
    shapes = [list(shape) for shape, _ in specifications]
    dtypes = [dtype for _, dtype in specifications]
    mutations = draw(st.lists(st.tuples(st.integers(0, len(shapes) - 1), st.sampled_from(MUTATIONS)), max_size=2))
    for index, mutation in mutations:
        shape = shapes[index]
        if mutation == "dtype":
            dtypes[index] = draw(st.sampled_from(DTYPES))
        elif mutation == "add_axis":
            shape.insert(0, 1)
        elif shape and mutation == "drop_axis":
            del shape[0]
        elif shape and mutation == "one_row":
            shape[0] = 1
        elif shape and mutation == "resize":
            shape[draw(st.integers(0, len(shape) - 1))] = draw(st.integers(0, 9))
    tensors = list(map(create_tensor, shapes, dtypes))
    for index, mutation in mutations:
        if mutation == "strides":
            tensors[index] = torch.stack([tensors[index]] * 2, -1)[..., 0]
    return tensors, not mutations


def run_operation(operation, operands, backend, with_gradients):
    """Return the results of `operation`, followed by the gradients of its floating-point operands."""
    operands = [tensor.detach().requires_grad_(with_gradients and tensor.is_floating_point()) for tensor in operands]
    with patch.object(backends, "BACKEND", backend), torch.set_grad_enabled(with_gradients):
        results = list(operation(*operands))
        loss = sum(result.sin().sum() for result in results if result.requires_grad)
        if not torch.is_tensor(loss):
            return results
        leaves = [tensor for tensor in operands if tensor.requires_grad]
        return results + list(torch.autograd.grad(loss, leaves, materialize_grads=True))


def assert_backends_agree(operation, sample, reference=None):
    operands, is_valid = sample
    for with_gradients in (False, True):
        try:
            actual = run_operation(operation, operands, "numba", with_gradients)
        except (ValueError, RuntimeError, IndexError, TypeError):
            assert not is_valid
            continue
        expected = run_operation(reference or operation, operands, "reference", with_gradients)
        tolerance = 0.05 if any(tensor.dtype == torch.bfloat16 for tensor in operands) else 1e-3
        assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@settings(max_examples=150)
@given(st.data(), st.integers(1, 5), st.integers(1, 4))
def test_nse_backends_agree(data, batch_size, length):
    specifications = []
    for slot_count in (length, 3, 5):
        specifications += [((batch_size, slot_count, 6), torch.float32), ((batch_size, slot_count), torch.bool)]
    sample = data.draw(sample_operands(*specifications))
    nse = NSE(6, num_extra_memories=1)

    def encode(inputs, mask, slots, slot_mask, extra_slots, extra_mask):
        encoded = nse(inputs, mask, Memory(slots, slot_mask), [Memory(extra_slots, extra_mask)], keep_weights=True)
        return encoded.outputs, encoded.memory.slots, encoded.extra_memories[0].slots, *encoded.read_weights

    assert_backends_agree(encode, sample)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([1, 3, 30]))
def test_lstm_step_backends_agree(data, batch_size):
    sample = data.draw(sample_operands(*(((batch_size, size), torch.float32) for size in (4, 5, 5))))
    cell = nn.LSTMCell(4, 5)
    assert_backends_agree(lambda inputs, *state: step_lstm(cell, inputs, state), sample)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([1, 3, 30]))
def test_linear_agrees_with_torch(data, batch_size):
    sample = data.draw(sample_operands(*((shape, torch.float32) for shape in [(batch_size, 4), (5, 4), (5,)])))
    with patch.multiple(linear_module, MIN_KERNEL_PRODUCTS=1, MIN_PRODUCTS=1):
        assert_backends_agree(
            lambda *operands: [linear(*operands)], sample, lambda *operands: [nn.functional.linear(*operands)]
        )


@settings(max_examples=150)
@given(st.data(), st.integers(1, 4))
def test_additive_scores_backends_agree(data, batch_size):
    floats = ((shape, torch.float32) for shape in [(batch_size, 5, 6), (6,), (batch_size, 3, 6)])
    sample = data.draw(sample_operands(*floats, ((batch_size, 3, 5), torch.bool)))

    def score(keys, weights, queries, mask):
        return [AdditiveScores(keys, weights)(queries, mask) * mask.bool()]

    assert_backends_agree(score, sample)


@settings(max_examples=150)
@given(st.data(), st.integers(1, 4), st.integers(-1, 6))
def test_history_backends_agree(data, batch_size, column):
    operands, is_valid = data.draw(sample_operands(((batch_size, 2, 3), torch.int64), ((batch_size, 5), torch.bool)))

    def summarize(prefixes, is_point):
        history = History(prefixes.cummin(-1).values * column, is_point, "tour")
        return history.steps, history.recent, history.counts, history.unused

    assert_backends_agree(summarize, (operands, is_valid and 0 <= column < 5))


def test_one_memory_is_shared_by_a_batch_of_questions(backend):
    model = NSEModel(NSEConfig(hidden_size=16)).eval()
    document = model(torch.randint(2, 100, (1, 20)))
    questions = torch.randint(2, 100, (32, 4))
    memory = {"memory": document.memory, "memory_mask": document.memory_mask}
    expected = torch.cat([model(question[None], **memory).last_hidden_state for question in questions])
    assert_close(model(questions, **memory).last_hidden_state, expected)


@pytest.mark.parametrize("shape", [(2, 5, 8), (2, 5, 30), (3, 5, 16)])
def test_memory_mismatch_error_names_both_shapes(shape):
    model = NSEModel(NSEConfig(hidden_size=16))
    with pytest.raises(ValueError) as error:
        model(torch.randint(2, 100, (2, 4)), memory=torch.randn(shape))
    assert str(error.value) == f"memory must have shape (2, 5, 16), got {shape}."


def test_nan_in_a_memory_reaches_the_outputs(backend):
    slots = torch.randn(1, 3, 4)
    slots[0, 1, 2] = torch.nan
    assert NSE(4)(torch.randn(1, 2, 4), torch.ones(1, 2), Memory(slots, torch.ones(1, 3))).outputs.isnan().all()


@pytest.mark.parametrize("use_cache", [False, True])
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("translator")])
def test_one_source_is_shared_by_a_batch_of_targets(name, use_cache, backend):
    model = CASES[name]().model
    source = torch.randint(2, 50, (1, 6))
    targets = torch.randint(2, 50, (4, 5))
    expected = torch.cat([model(source, decoder_input_ids=target[None]).logits for target in targets])
    assert_close(model(source, decoder_input_ids=targets, use_cache=use_cache).logits, expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match=r"\(4, 6, 12\), got \(2, 6, 12\)"):
        model(source.repeat(2, 1), decoder_input_ids=targets, use_cache=use_cache)


@pytest.mark.parametrize("replacement", [None, lambda rows: rows, lambda rows, weight, *options: rows[:, :2] * 0])
@pytest.mark.parametrize("operator_name", ["_linear_pointwise", "_reorder_linear_weight"])
def test_products_do_not_need_the_private_onednn_operators(operator_name, replacement, monkeypatch):
    rows = torch.randn(64, 400)
    matrix = torch.randn(400, 400)
    monkeypatch.setattr(torch.ops.mkldnn, operator_name, replacement, raising=False)
    monkeypatch.setattr(linear_module, "has_onednn_linear", linear_module.has_onednn_linear.__wrapped__)
    for usual_row_count in (0, 64):
        assert_close(Multiplier(matrix, usual_row_count)(rows), rows @ matrix)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This torch build has no oneDNN.")
def test_onednn_operators_are_detected():
    assert linear_module.has_onednn_linear(torch.float32)
