"""The kernels' arithmetic against NumPy and torch, at sizes on both sides of each block and threshold."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hf_seq.models import kernel_math
from hf_seq.models.cell_kernels import find_equals
from hf_seq.models.linear import linear
from hf_seq.models.lstm import step_lstm


def test_exp_holds_over_its_range():
    values = np.linspace(-87, 87, 4001, dtype=np.float32)
    found = np.array([kernel_math.exp(value) for value in values])
    np.testing.assert_allclose(found, np.exp(values.astype(float)), rtol=1e-5)
    assert 0 <= kernel_math.exp(np.float32(-1e30)) < 1e-37


@given(rows=st.integers(0, 9), units=st.integers(0, 9), width=st.integers(0, 70))
def test_multiply_equals_a_matrix_product(rows, units, width):
    vectors, matrix, out = torch.randn(rows, width), torch.randn(units, width), torch.ones(rows + 1, units + 1)
    kernel_math.multiply(vectors.numpy(), matrix.numpy(), out.numpy())
    assert_close(out[:-1, :-1], vectors @ matrix.T)
    assert (out[-1] == 1).all() and (out[:, -1] == 1).all()


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=70))
def test_largest_equals_max(values):
    assert kernel_math.largest(np.array(values, np.float32)) == max(values)


@given(st.lists(st.floats(-200, 200, width=32) | st.none(), max_size=40))
def test_softmax_gives_absent_scores_no_weight(values):
    scores = np.array([kernel_math.ABSENT if value is None else value for value in values], np.float32)
    expected = torch.tensor([-torch.inf if value is None else value for value in values]).softmax(0).nan_to_num()
    kernel_math.softmax(scores)
    assert_close(torch.from_numpy(scores), expected)
    assert not scores[[value is None for value in values]].any()


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=40))
def test_equal_rows_and_only_those_are_of_one_kind(rows):
    firsts, kinds, count = find_equals(np.array(rows, np.uint32))
    assert count == len(set(rows)) and [rows[first] for first in firsts[kinds]] == rows


@pytest.mark.parametrize("shape", [(1,), (5,), (2, 7), (40,), (3, 100)])
@pytest.mark.parametrize("has_bias", [False, True])
def test_linear_equals_torchs_by_every_route(shape, has_bias):
    inputs, layer = torch.randn(*shape, 400)[..., ::2], torch.nn.Linear(200, 703, has_bias)
    with torch.no_grad():
        assert_close(linear(inputs, layer.weight, layer.bias), layer(inputs))
        with pytest.raises(RuntimeError):
            linear(inputs[..., 1:], layer.weight, layer.bias)


@pytest.mark.parametrize("rows", [1, 6, 50])
def test_an_lstm_step_equals_torchs(rows):
    cell, inputs, state = torch.nn.LSTMCell(7, 19), torch.randn(rows, 7), tuple(torch.randn(2, rows, 19))
    with torch.no_grad():
        assert_close(step_lstm(cell, inputs, state), cell(inputs, state))
