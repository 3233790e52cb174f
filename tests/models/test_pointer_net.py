import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import Trainer, TrainingArguments

from hf_seq import DataCollatorForPointing, PointerNetConfig, PointerNetModel, generate_points
from hf_seq.models import additive_scores, modeling_pointer_net
from hf_seq.models.additive_scores import AdditiveScores
from hf_seq.models.point_geometry import tour_lengths
from tests.reference.pointers import paper_logits
from tests.support.families import CASES

POINTER_CASES = [name for name in CASES if name.startswith(("pointer", "seq2seq"))]
ATTENTION_CASES = ["pointer-neighbours", "pointer-triples", "pointer-selection"]


def gradients(model, loss):
    return torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("architecture", ["lstm", "seq2seq", "seq2seq_attention"])
def test_the_papers_networks_equal_a_loop_of_their_equations(architecture, layers, backend):
    sizes = [7, 4, 9] if architecture == "lstm" else [6]
    examples = generate_points("hull", 3, sizes).to_list()
    paper = {"scaling": "none", "constrain_training": False, "structure": "ring", "num_points": 6}
    model = PointerNetModel(
        PointerNetConfig(architecture=architecture, hidden_size=9, num_hidden_layers=layers, **paper)
    )
    for parameter in model.parameters():
        assert 0 < parameter.abs().max() <= 0.08
        parameter.data *= 8
    output, losses = model(**DataCollatorForPointing()(examples)), []
    for logits, example in zip(output.logits, examples, strict=True):
        ring = [*example["labels"], example["labels"][0]]
        expected = paper_logits(model, torch.tensor(example["points"]), ring)
        assert_close(logits[: len(expected), : expected.shape[1]], expected)
        targets = torch.tensor([*(index + 1 for index in ring), 0])
        losses.append(torch.nn.functional.cross_entropy(expected, targets, reduction="sum"))
    loss = sum(losses) / sum(len(example["labels"]) for example in examples)
    assert_close(output.loss, loss)
    assert_close(gradients(model, output.loss), gradients(model, loss))


@pytest.mark.parametrize("scale", [0.01, 1, 6, 300])
def test_additive_scores_hold_at_any_magnitude(scale, backend, monkeypatch):
    monkeypatch.setattr(additive_scores, "CHUNK_ELEMENTS", 400)
    keys = scale * torch.randn(2, 5, 19).clamp(-3, 3)
    # Large terms that cancel are what clamping each exponential would get wrong.
    queries = torch.cat([scale * torch.randn(2, 3, 19).clamp(-3, 3), 0.3 - keys[:, :2]], 1)
    inputs = [own.requires_grad_() for own in (keys, queries, torch.randn(19))]
    wanted, outer = torch.rand(2, 5, 5) < 0.7, torch.randn(2, 5, 5)
    found = AdditiveScores(keys, inputs[2])(queries, wanted) * wanted
    expected = ((keys[:, None] + queries[:, :, None]).tanh() * inputs[2]).sum(-1) * wanted
    assert_close(found, expected, atol=2e-5, rtol=1e-5)
    assert_close(*(torch.autograd.grad(own, inputs, outer) for own in (found, expected)), atol=2e-5, rtol=1e-4)


def test_the_papers_network_holds_no_tensor_of_steps_by_points_by_width(backend, monkeypatch):
    monkeypatch.setattr(additive_scores, "CHUNK_ELEMENTS", 10_000)
    model, sizes, kept = PointerNetModel(PointerNetConfig(hidden_size=16)), [], []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    def keep(tensor):
        kept.append(tensor)
        return tensor

    with Watch(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(torch.rand(2, 300, 2), labels=torch.arange(300).expand(2, -1)).loss.backward()
    storages = {own.untyped_storage().data_ptr(): own.untyped_storage().nbytes() for own in kept}
    whole = 2 * 300 * 300 * 16
    assert max(sizes) < whole / 10 and sum(storages.values()) / 4 < whole / 2


@pytest.mark.parametrize("name", POINTER_CASES)
def test_scoring_in_chunks_changes_nothing(name, monkeypatch):
    subject = CASES[name]()
    batch = subject.collate(subject.examples)
    whole = subject.model(**batch)
    monkeypatch.setattr(modeling_pointer_net, "CHUNK_ELEMENTS", 300)
    chunked = subject.model(**batch)
    assert_close(chunked.logits, whole.logits)
    assert_close(gradients(subject.model, chunked.loss), gradients(subject.model, whole.loss), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ATTENTION_CASES)
def test_the_attention_form_ignores_the_order_of_points(name):
    subject = CASES[name]()
    points, labels = (torch.tensor([subject.examples[2][key]]) for key in ("points", "labels"))
    order = torch.randperm(points.shape[1])
    plain = subject.model(points, labels=labels).logits
    shuffled = subject.model(points[:, order], labels=order.argsort()[labels]).logits
    assert_close(shuffled, plain[..., [0, *order + 1]], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ATTENTION_CASES)
def test_the_attention_form_passes_a_gradient_check(name):
    subject = CASES[name]()
    model, batch = subject.model.double(), subject.collate(subject.examples[:2])
    for parameter, gradient in zip(model.parameters(), gradients(model, model(**batch).loss), strict=True):
        direction, losses = 1e-7 * torch.randn_like(parameter), []
        for step in (1, -2):
            parameter.data += step * direction
            losses.append(model(**batch).loss.item())
        parameter.data += direction
        assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * direction).sum().item(), rel=1e-4, abs=1e-12)


@pytest.mark.parametrize("name", POINTER_CASES)
def test_no_step_sees_later_labels(name):
    subject = CASES[name]()
    points = torch.tensor([subject.examples[0]["points"]])
    first = subject.model.generate(points, do_sample=True, num_return_sequences=300, temperature=5.0)
    logits = subject.model(points.expand(300, -1, -1), labels=first).logits
    same_start = first[:, 0] == first[:, 0].max()
    assert len(first[same_start].unique(dim=0)) > 1
    assert_close(logits[same_start, :2], logits[same_start, :2].roll(1, 0))
    assert_close(subject.model(points).logits[0], logits[0, :1])


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize(
    "options", [{}, {"architecture": "attention"}, {"architecture": "attention", "num_neighbours": 3}]
)
def test_any_width_and_a_single_point(width, options):
    model = PointerNetModel(PointerNetConfig(input_size=width, hidden_size=8, **options)).eval()
    mask = torch.tensor([[1, 1, 1, 1], [0, 0, 1, 0]])
    answers = model.generate(torch.rand(2, 4, width), mask)
    assert sorted(answers[0].tolist()) == [0, 1, 2, 3] and answers[1].tolist() == [2, -100, -100, -100]
    assert model(torch.ones(2, 4, width), mask, answers).loss.isfinite()


def test_scale_and_offset_do_not_matter():
    model = CASES["pointer-neighbours"]().model
    points = torch.rand(3, 9, 2, dtype=torch.float64)
    for moved in (points * 400 + torch.tensor([1e9, -50]), points * 1e-30):
        assert_close(model(moved).logits, model(points).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"points": torch.rand(5, 2)}, "must have the shape"),
        ({"points": torch.rand(1, 5, 3)}, "must have the shape"),
        ({"points": torch.full((1, 5, 2), torch.nan)}, "finite"),
        ({"points": torch.rand(1, 2, 2)}, "at least 3 points"),
        ({"points": torch.rand(1, 5, 2), "labels": torch.tensor([[1, 2, 5]])}, "from 0 to 4"),
        ({"points": torch.rand(1, 5, 2), "labels": torch.tensor([[-100, 1, 2, 3]])}, "followed by any -100"),
        ({"points": torch.rand(1, 5, 2), "labels": torch.tensor([[1, 2, 2]])}, "row 0 are no ring"),
        ({"points": torch.rand(1, 5, 2), "labels": torch.tensor([[1, 2]])}, "row 0 are no ring"),
    ],
)
def test_bad_input_is_named(inputs, message):
    with pytest.raises(ValueError, match=message):
        PointerNetModel(PointerNetConfig(structure="ring", hidden_size=4))(**inputs)


@pytest.mark.parametrize("name", ["seq2seq", "seq2seq-attention"])
def test_a_baseline_refuses_other_sizes(name):
    with pytest.raises(ValueError, match="built for exactly 6 points, not 7"):
        CASES[name]().model.generate(torch.rand(1, 7, 2))


def test_the_stock_trainer_predicts_on_mixed_sizes(tmp_path):
    model, data = CASES["pointer-neighbours"]().model, generate_points("tsp", 6, [5, 9, 7])
    args = TrainingArguments(tmp_path, per_device_eval_batch_size=2, use_cpu=True)
    predictions = Trainer(model, args, DataCollatorForPointing()).predict(data).predictions
    logits = model(**DataCollatorForPointing()([data[2]])).logits[0]
    assert predictions[2].tolist() == [*(logits[:7].argmax(-1) - 1).tolist(), -100, -100, -100]
    with pytest.raises(ValueError, match="others have none"):
        DataCollatorForPointing()([{"points": data[0]["points"]}, data[1]])


def test_scores_that_overflow_are_an_error():
    with pytest.raises(ValueError, match="overflowed"):
        CASES["pointer-selection"]().model.generate(torch.tensor([[[1e40], [0.5]]], dtype=torch.float64))


def policy_model(**options):
    return PointerNetModel(PointerNetConfig(structure="tour", architecture="attention", hidden_size=16, **options))


def test_the_policy_gradient_is_reinforce_with_a_shared_baseline():
    model, points = policy_model(policy_starts=3, scaling="none").train(), torch.rand(2, 6, 2)
    torch.manual_seed(1)
    loss = model(points).loss
    torch.manual_seed(1)
    tours = model.generate(points, do_sample=True, num_starts=3, num_return_sequences=3).view(2, 3, 6)
    terms, all_lengths = [], []
    for own, rollouts in zip(points, tours, strict=True):
        assert len(rollouts[:, 0].unique()) == 3
        lengths = [sum((own[tour[at]] - own[tour[at - 1]]).norm() for at in range(6)) for tour in rollouts]
        for tour, length in zip(rollouts, lengths, strict=True):
            steps = model(own[None], labels=tour[None]).logits[0].log_softmax(-1)
            terms.append((length - sum(lengths) / 3) * sum(steps[at, tour[at] + 1] for at in range(1, 6)))
        all_lengths += lengths
    assert_close(loss, sum(all_lengths) / 6)
    assert_close(gradients(model, loss), gradients(model, sum(terms) / 6))


def test_the_stock_trainer_shortens_tours_without_labels(tmp_path):
    model, points = policy_model(policy_starts=4, num_hidden_layers=0), torch.rand(64, 10, 2)
    before = tour_lengths(points, model.generate(points)[:, None]).mean()
    args = TrainingArguments(tmp_path, max_steps=60, learning_rate=0.01, use_cpu=True, save_strategy="no")
    Trainer(model, args, DataCollatorForPointing(), [{"points": own} for own in torch.rand(480, 10, 2)]).train()
    assert tour_lengths(points, model.eval().generate(points)[:, None]).mean() < 3.25 < before
