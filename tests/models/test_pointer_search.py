import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hf_seq import PointerNetConfig, PointerNetModel
from hf_seq.models import modeling_pointer_net
from hf_seq.models.point_geometry import symmetric_copies, tour_lengths
from tests.reference.pointers import all_answers, is_answer

STRUCTURES = ["permutation", "tour", "selection", "ring", "triples"]
FORMS = [{}, {"architecture": "attention"}, {"architecture": "attention", "num_neighbours": 2, "num_candidates": 2}]


def build(structure, sharpness=1, **options):
    model = PointerNetModel(PointerNetConfig(structure=structure, hidden_size=8, pointer_size=8, **options)).eval()
    for parameter in model.parameters():
        parameter.data *= sharpness * (1 if options.get("architecture") == "attention" else 10)
    return model


def rows(sequences):
    return [tuple(index for index in row if index != -100) for row in sequences.tolist()]


def log_probabilities(model, points, answers):
    width, is_ring = max(map(len, answers)), model.config.structure == "ring"
    labels = torch.tensor([[*answer, *[-100] * (width - len(answer))] for answer in answers], dtype=torch.long)
    with torch.no_grad():
        steps = model(points.expand(len(answers), -1, -1), labels=labels).logits.log_softmax(-1).tolist()
    spelled = [[*answer, *answer[:is_ring], -1] for answer in answers]
    return torch.tensor(
        [sum(own[at][j + 1] for at, j in enumerate(row)) for own, row in zip(steps, spelled, strict=True)]
    )


@pytest.mark.parametrize("options", [*FORMS, {"architecture": "seq2seq_attention", "num_points": 4}])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_probability_lies_on_valid_answers_and_wide_beams_find_the_likeliest(structure, options, backend):
    model, points, answers = build(structure, **options), torch.rand(1, 4, 2), all_answers(structure, 4)
    scores = log_probabilities(model, points, answers)
    assert scores.isfinite().all() and scores.logsumexp(0).item() == pytest.approx(0, abs=1e-4)
    found = model.generate(points, num_beams=len(answers) + 5, num_return_sequences=5, return_dict_in_generate=True)
    assert_close(found.sequences_scores, log_probabilities(model, points, rows(found.sequences)), atol=1e-4, rtol=1e-4)
    if structure == "tour":
        best = tour_lengths(points, torch.tensor([answers])).min()
        assert_close(tour_lengths(points, found.sequences[None]), best.expand(1, 5))
    else:
        assert_close(found.sequences_scores, scores.topk(5).values, atol=1e-4, rtol=1e-4)


SEARCHES = [
    {},
    {"num_beams": 4, "num_return_sequences": 4},
    {"num_beams": 30, "num_return_sequences": 30},
    {"do_sample": True, "num_return_sequences": 3, "top_k": 2},
    {"num_starts": 5, "num_beams": 2, "num_return_sequences": 10},
]


@given(
    st.sampled_from(STRUCTURES),
    st.sampled_from(FORMS),
    st.sampled_from(SEARCHES),
    st.lists(st.integers(3, 8), min_size=1, max_size=3),
    st.sampled_from([0, 1, 10]),
)
def test_every_answer_is_valid_whatever_the_weights(structure, options, search, sizes, sharpness):
    mask = torch.arange(max(sizes)) < torch.tensor(sizes)[:, None]
    points = torch.randint(3, (*mask.shape, 2))
    answers = rows(build(structure, sharpness, **options).generate(points, mask, **search))
    count = search.get("num_return_sequences", 1)
    assert len(answers) == count * len(sizes)
    assert all(is_answer(structure, sizes[at // count], answer) for at, answer in enumerate(answers))


@pytest.mark.parametrize("search", [{}, {"num_beams": 3}, {"num_starts": 3}])
@pytest.mark.parametrize("options", FORMS)
@pytest.mark.parametrize("structure", ["permutation", "selection", "ring", "triples"])
def test_a_batch_decodes_as_each_instance_alone(structure, options, search):
    model, points, sizes = build(structure, 2, **options), torch.rand(3, 8, 2), [5, 8, 4]
    together = model.generate(points, torch.arange(8) < torch.tensor(sizes)[:, None], **search)
    alone = [rows(model.generate(own[None, :size], **search))[0] for own, size in zip(points, sizes, strict=True)]
    assert rows(together) == alone


@pytest.mark.parametrize("options", FORMS)
def test_greedy_takes_each_steps_best_as_do_one_beam_and_top_one(options):
    model, points = build("tour", **options), torch.rand(4, 9, 2)
    greedy = model.generate(points)
    assert torch.equal(model(points, labels=greedy).logits.argmax(-1)[:, :-1] - 1, greedy)
    assert torch.equal(model.generate(points, num_beams=1), greedy)
    assert torch.equal(model.generate(points, do_sample=True, top_k=1), greedy)


def test_samples_follow_the_models_probabilities():
    model, points, answers = build("selection", 2), torch.rand(1, 3, 2), all_answers("selection", 3)
    drawn = rows(model.generate(points, do_sample=True, num_return_sequences=20_000))
    shares = torch.tensor([drawn.count(answer) / len(drawn) for answer in answers])
    assert_close(shares, log_probabilities(model, points, answers).exp(), atol=0.012, rtol=0)


def test_the_best_of_starts_and_symmetries_is_the_shortest_of_each_alone():
    model, points = build("tour", architecture="attention"), torch.rand(1, 9, 2, dtype=torch.float64)
    x, y = points.unbind(-1)
    views = [torch.stack([a * s, b * t], -1) for a, b in ((x, y), (y, x)) for s in (1, -1) for t in (1, -1)]
    each = torch.cat([model.generate(view, num_starts=3, num_return_sequences=3) for view in views])
    assert all(len(group[:, 0].unique()) == 3 for group in each.split(3))
    found = model.generate(points, num_starts=3, num_symmetries=8, num_return_sequences=24)
    assert_close(tour_lengths(points, found[None]), tour_lengths(points, each[None]).sort().values)


@pytest.mark.parametrize(
    ("num_points", "search"),
    [
        (5000, {"num_beams": 201}),
        (5000, {"num_symmetries": 201}),
        (5000, {"num_samples": 6, "num_starts": 6, "num_symmetries": 6}),
        (5000, {"do_sample": True, "num_return_sequences": 201}),
        (3, {"num_samples": 50_001}),
    ],
)
def test_search_over_the_size_limit_is_rejected(num_points, search):
    with pytest.raises(ValueError, match=f"at most .* for {num_points:,} points"):
        build("triples").generate(torch.rand(1, num_points, 2), **search)


@pytest.mark.parametrize("shape", [(1, 4), (2, 1), (2, 5), (4,)])
def test_attention_mask_of_the_wrong_shape_is_rejected(shape):
    with pytest.raises(ValueError, match=r"attention_mask must have shape \(2, 4\)"):
        build("tour").generate(torch.rand(2, 4, 2), torch.ones(shape))


@pytest.mark.parametrize("max_copies", [1, 2, 7])
@pytest.mark.parametrize("structure", ["tour", "ring", "triples"])
def test_chunked_search_matches_unchunked_search(monkeypatch, structure, max_copies):
    model = build(structure, 2, architecture="attention", num_neighbours=2)
    points = torch.rand(3, 7, 2)
    mask = torch.arange(7) < torch.tensor([4, 7, 5])[:, None]
    search = {"num_beams": 4, "num_symmetries": 3, "num_return_sequences": 1, "return_dict_in_generate": True}
    expected = model.generate(points, mask, **search)

    copy_counts = []
    model.network.encoder.register_forward_pre_hook(lambda _, inputs: copy_counts.append(len(inputs[0])))
    cost_per_copy = 4 * (7 + modeling_pointer_net.ROLLOUT_STATE_COST) + 7 * modeling_pointer_net.ENCODING_COST
    monkeypatch.setattr(modeling_pointer_net, "MAX_ROLLOUT_POINTS", max_copies * cost_per_copy)
    actual = model.generate(points, mask, **search)
    assert max(copy_counts) <= max_copies
    assert sum(copy_counts) == 9
    assert torch.equal(actual.sequences, expected.sequences)
    assert_close(actual.sequences_scores, expected.sequences_scores)


def test_further_symmetries_are_distinct_and_keep_distances():
    points = torch.rand(1, 5, 2, dtype=torch.float64)
    copies = symmetric_copies(points, torch.ones(1, 5, dtype=torch.bool), 20)
    assert_close(torch.cdist(copies, copies), torch.cdist(points, points).expand(20, -1, -1))
    assert torch.pdist(copies.flatten(1)).min() > 0.01


@pytest.mark.parametrize(
    "search",
    [{"num_beams": 0}, {"num_beams": 2, "do_sample": True}, {"num_return_sequences": 2}, {"num_symmetries": 2}],
)
def test_impossible_searches_are_refused(search):
    with pytest.raises(ValueError):
        build("permutation").generate(torch.rand(1, 4, 2), **search)
