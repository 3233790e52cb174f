from types import SimpleNamespace

import pytest
import torch

from hf_seq.averaging import WeightAverage


@pytest.mark.parametrize(("span", "expected"), [(0, 1), (0.1, 1 - 0.9 / 1.9)])
def test_the_average_is_swapped_in_and_out(span, expected):
    model = torch.nn.Linear(1, 1, bias=False)
    average = WeightAverage(model, span)
    for step in range(1, 201):
        model.weight.data.fill_(step > 100 and step % 2 == 0)
        average.on_step_end(None, SimpleNamespace(global_step=step, max_steps=100), None)
    with average.swapped_in():
        assert model.weight.item() == pytest.approx(expected, abs=1e-4)
    assert model.weight.item() == 1
