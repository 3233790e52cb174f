import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hf_seq.models.bio import bio_rules, repair_tags
from hf_seq.models.crf import LOWEST_LOGIT, crf_loss, max_marginals
from tests.reference.chains import is_valid_bio, path_scores

TAGS = ("O", "B-a", "I-a", "B-b", "I-b")
RULES = bio_rules(TAGS, torch.device("cpu"))
LENGTHS = st.lists(st.integers(1, 4), min_size=1, max_size=3)


def random_chain(seed, lengths, scale):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(len(lengths), max(lengths), 5), (5,), (5, 5)]
    scores, start, transitions = (torch.randn(shape, generator=generator) for shape in shapes)
    return [tensor.requires_grad_() for tensor in (scores * scale, start, transitions)]


@given(st.integers(0, 1000), LENGTHS, st.sampled_from([1, 40]), st.booleans(), st.randoms(use_true_random=True))
def test_loss_and_gradients_equal_enumeration(seed, lengths, scale, partly_labelled, rng):
    scores, start, transitions = inputs = random_chain(seed, lengths, scale)
    tags, expected = torch.full(scores.shape[:2], -100), []
    for row, length in enumerate(lengths):
        paths = path_scores(TAGS, scores[row, :length].double(), start, transitions)
        gold = [-100 if partly_labelled and rng.random() < 0.4 else tag for tag in rng.choice(list(paths))]
        tags[row, :length] = torch.tensor(gold)
        agreeing = [
            score for path, score in paths.items() if all(g in (-100, p) for g, p in zip(gold, path, strict=True))
        ]
        expected.append((torch.stack(list(paths.values())).logsumexp(0) - torch.stack(agreeing).logsumexp(0)).float())
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    loss = crf_loss(scores, tags, mask, start + RULES.start, transitions + RULES.transitions)
    assert (loss >= 0).all()
    assert_close(loss, torch.stack(expected), atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(sum(total), inputs, materialize_grads=True) for total in (loss, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@given(seed=st.integers(0, 1000), lengths=LENGTHS, scale=st.sampled_from([1, 4, 20]))
def test_max_marginals_equal_enumeration(backend, seed, lengths, scale):
    scores, start, transitions = (tensor.detach() for tensor in random_chain(seed, lengths, scale))
    logits = max_marginals(
        scores, torch.tensor(lengths), start + RULES.start, transitions + RULES.transitions, RULES.opening
    )
    for row, length in enumerate(lengths):
        paths = path_scores(TAGS, scores[row, :length], start, transitions)
        best = max(paths, key=paths.get)
        expected = torch.full((length, 5), LOWEST_LOGIT)
        for path, score in paths.items():
            for t, tag in enumerate(path):
                expected[t, tag] = max(expected[t, tag], score - paths[best])
        assert tuple(logits[row, :length].argmax(-1).tolist()) == best
        assert_close(logits[row, :length], expected, atol=2e-4, rtol=1e-4)


@given(rows=st.lists(st.lists(st.integers(0, 1), min_size=5, max_size=5), min_size=1, max_size=8))
def test_ties_still_give_one_valid_path(backend, rows):
    names = ("I-a", "I-b", "O", "B-b", "B-a")
    rules = bio_rules(names, torch.device("cpu"))
    logits = max_marginals(
        torch.tensor([rows]).float(), torch.tensor([len(rows)]), rules.start, rules.transitions, rules.opening
    )[0]
    assert is_valid_bio([names[tag] for tag in logits.argmax(-1)])
    assert ((logits == 0).sum(-1) == 1).all()


def test_a_likely_inside_tag_pulls_in_its_beginning(backend):
    rules = bio_rules(TAGS[:3], torch.device("cpu"))
    scores = torch.tensor([[[0.5, 0.4, 0.1], [0.05, 0.05, 0.9]]]).log()
    assert max_marginals(scores, torch.tensor([2]), rules.start, rules.transitions, rules.opening).argmax(
        -1
    ).tolist() == [[1, 2]]


def test_an_inside_tag_that_opens_a_span_is_read_as_a_beginning():
    tags = torch.tensor([[2, 2, 0, 4, 2, -100, 4]])
    assert repair_tags(tags, RULES).tolist() == [[1, 2, 0, 3, 1, -100, 4]]
