import copy

import pytest
import torch
from torch.testing import assert_close

from hf_seq.models import nse_scan
from hf_seq.models.nse import NSE, Memory
from tests.reference import nse as reference


def random_mask(rows, size):
    """The first row is whole, and the others have holes anywhere."""
    mask = torch.rand(rows, size) < torch.rand(rows, 1) + 0.3
    mask[0], mask[:, size // 2] = True, True
    return mask


@pytest.mark.parametrize("scale", [0.5, 8], ids=["diffuse", "peaked"])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("rows", "steps", "extra_sizes"), [(1, 1, []), (1, 6, [1]), (11, 9, [4, 13]), (3, 40, [])])
def test_the_layer_equals_a_loop_of_its_equations(rows, steps, extra_sizes, shared, scale, backend, monkeypatch):
    monkeypatch.setattr(nse_scan, "MAX_SAVED_ELEMENTS", 20_000)  # The larger cases recompute their memories.
    nse = NSE(10, len(extra_sizes))
    exact = copy.deepcopy(nse).double()
    masks = [random_mask(rows, size) for size in [steps, *([5] * shared), *extra_sizes]]
    tensors = [(scale * torch.randn(*mask.shape, 10)).requires_grad_() for mask in masks]
    given = list(map(Memory, tensors, masks))
    arguments = (tensors[0], masks[0], given[1] if shared else None, given[1 + shared :])
    encoded = nse(*arguments, keep_weights=True)

    found, expected = [], []
    for row in range(rows):
        inputs, *others = [tensor[row][mask[row]].double() for tensor, mask in given]
        outputs, memories, weights = reference.encode(exact, inputs, others if shared else [inputs, *others])
        expected += [outputs, *memories, *weights]
        final = [encoded.memory, *encoded.extra_memories]
        found += [encoded.outputs[row][masks[0][row]], *(slots[row][mask[row]] for slots, mask in final)]
        found += [z[row][masks[0][row]][:, own.mask[row]] for z, own in zip(encoded.read_weights, final, strict=True)]
    assert_close(found, expected, check_dtype=False, atol=5e-5, rtol=1e-4)
    assert not encoded.outputs[~masks[0]].any()
    assert all(not z[~masks[0]].any() for z in encoded.read_weights)

    outer = [torch.randn_like(own) for own in found]
    ours = torch.autograd.grad(found, [*tensors, *nse.parameters()], outer)
    theirs = torch.autograd.grad(expected, [*tensors, *exact.parameters()], [own.double() for own in outer])
    for own, other in zip(ours, theirs, strict=True):
        assert (own - other).norm() <= 1e-4 * other.norm() + 1e-6
    with torch.no_grad():
        assert_close(nse(*arguments)[:3], encoded[:3], atol=5e-5, rtol=1e-4)


def test_gradients_survive_a_small_memory_that_is_overwritten_many_times():
    """Undoing so many writes without the log would magnify rounding errors by 2 to the 300."""
    nse, inputs, slots = NSE(64), torch.randn(8, 300, 64), (0.01 * torch.randn(8, 2, 64)).requires_grad_()
    gradients = []
    for dtype in (torch.float32, torch.float64):
        memory = Memory(slots.to(dtype), torch.ones(8, 2))
        outputs = nse.to(dtype)(inputs.to(dtype), torch.ones(8, 300), memory).outputs
        gradients.append([own.clone() for own in torch.autograd.grad(outputs.sum(), [slots, *nse.parameters()])])
    for own, other in zip(*gradients, strict=True):
        assert (own - other).norm() <= 1e-4 * other.norm()


def test_an_empty_row_or_memory_reads_as_zero(backend):
    nse, inputs = NSE(4, 1), torch.randn(2, 3, 4)
    mask, empty = torch.tensor([[1, 1, 1], [0, 0, 0]]), Memory(torch.full((2, 2, 4), torch.nan), torch.zeros(2, 2))
    outputs = nse(inputs, mask, extra_memories=[empty]).outputs
    assert_close(outputs[0], reference.encode(nse, inputs[0], [inputs[0], inputs[0, :0]])[0])
    assert not outputs[1].any()
    with pytest.raises(ValueError, match="built for 1 extra memories, not 0"):
        nse(inputs, mask)


@pytest.mark.parametrize("rows", [1, 30])
def test_inference_follows_any_change_to_the_weights(rows):
    nse, inputs = NSE(6), torch.randn(rows, 4, 6)
    for weights in nse.parameters():
        weights.data.add_(0.1 * torch.randn_like(weights))
        for mode in (torch.inference_mode, torch.no_grad):
            with mode():
                found = nse(inputs, torch.ones(rows, 4)).outputs[0]
            assert_close(found, reference.encode(nse, inputs[0], [inputs[0]])[0])
