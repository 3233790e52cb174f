import copy

import pytest
import torch
from torch.testing import assert_close

from hf_seq.muon import Muon, orthogonalise


def test_it_steps_as_torchs_muon_on_matrices_and_as_adamw_on_the_rest():
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(40, 16), (16, 32), (16, 32), (40, 2), (9,)]]
    theirs, start, options = copy.deepcopy(ours), copy.deepcopy(ours), {"lr": 0.1, "weight_decay": 0.1}
    muon = Muon(ours, **options)
    others = [
        torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW(theirs[3:], **options),
    ]
    for _ in range(4):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in (muon, *others):
            optimizer.step()
        state, muon = muon.state_dict(), Muon(ours, **options)
        muon.load_state_dict(state)
    assert_close(ours[3:], theirs[3:])
    for own, other, first in zip(ours[:3], theirs, start, strict=False):
        # Torch's own works in bfloat16.
        assert (own - other).norm() < 0.03 * (other - first).norm()


def test_a_step_that_overflowed_under_fp16_is_skipped():
    layer, scaler = torch.nn.Linear(16, 16), torch.amp.GradScaler("cpu")
    before, optimizer = layer.weight.detach().clone(), Muon(layer.parameters(), lr=0.1)
    scaler.scale(layer(torch.ones(16)).sum()).backward()
    layer.weight.grad[0, 0] = torch.inf
    scaler.step(optimizer)
    assert torch.equal(layer.weight, before)


@pytest.mark.parametrize("shape", [(20, 20), (16, 64), (64, 16), (210, 210), (520, 130)])
def test_orthogonalising_applies_the_polynomial_to_each_singular_value(shape):
    matrices = torch.randn(2, *shape) * torch.logspace(-4, 0, shape[1])
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert_close(orthogonalise(matrices).double(), left * values[:, None] @ right, atol=1e-3, rtol=0)
