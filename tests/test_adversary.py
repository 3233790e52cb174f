import pytest
import torch
from torch.testing import assert_close

from hf_seq.adversary import Adversary


@pytest.mark.parametrize("frozen", [False, True])
def test_the_second_pass_sees_each_row_moved_up_its_gradient(frozen):
    embeddings, seen = torch.nn.Embedding(4, 3).requires_grad_(not frozen), []
    ids, slope = torch.tensor([[0, 1], [2, 3]]), torch.randn(2, 2, 3, requires_grad=True)

    def step():
        seen.append(embeddings(ids))
        loss = (seen[-1] * slope).sum()
        loss.backward()
        return loss

    loss = Adversary(embeddings, 0.1).train_twice(step)
    clean, moved = seen
    for row in range(2):
        assert_close(moved[row], clean[row] + 0.1 * clean[row].norm() * slope[row] / slope[row].norm())
    assert_close(slope.grad, clean + moved)
    assert_close(loss, (clean * slope).sum())
    assert_close(embeddings(ids), clean)


@pytest.mark.parametrize("gradient", [0.0, 60_000.0])
def test_float16_perturbation_survives_zero_and_scaled_gradients(gradient):
    embeddings = torch.nn.Embedding(4, 3).half()
    outputs = []

    def run_step():
        outputs.append(embeddings(torch.tensor([[0, 1]])))
        outputs[-1].backward(torch.full_like(outputs[-1], gradient))

    Adversary(embeddings, 0.5).train_twice(run_step)
    clean, perturbed = outputs
    assert perturbed.dtype == torch.float16
    assert_close((perturbed - clean).norm(), 0.5 * clean.norm() * bool(gradient), atol=0.01, rtol=0.01)
