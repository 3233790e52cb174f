"""Adapters, pruning, parametrizations and hooks apply to every layer of every tagger."""

import copy
from functools import cache

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close

from hf_seq import NSEConfig, SlotFillingPipeline
from hf_seq.models import backends
from hf_seq.models.word_embeddings import WordEmbeddings
from tests.support.families import CASES

TAGGERS = [name for name in CASES if name.startswith(("lstm", "gru", "elman", "jordan", "feedforward"))]
TEXTS = ["fly to Oslo via qzx", "Rome"]


@cache
def build_case(name):
    torch.manual_seed(0)
    return CASES[name]()


@pytest.fixture(params=TAGGERS)
def case(request):
    """A shared case. Tests modify copies of its model."""
    return build_case(request.param)


def run_every_path(model, case):
    """Return the outputs of training, of `forward` without gradients, and of the pipeline's `decode_words`."""
    batch = case.collate(case.examples[:3])
    loss = model.train()(**batch).loss
    loss.backward()
    input_ids = case.tokenizer(TEXTS, add_special_tokens=False, padding=True, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        output = model.eval()(input_ids)
        _, word_logits, intent_logits = model.decode_words(input_ids)
    return {
        "training": loss.detach(),
        "forward": torch.cat([output.logits.flatten(), output.intent_logits.flatten()]),
        "decode_words": torch.cat([word_logits.flatten(), intent_logits.flatten()]),
    }


def assert_outputs_match(actual, expected):
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def get_layer_names(model):
    return [name for name, module in model.named_modules() if not isinstance(module, nn.ModuleList)]


@pytest.mark.parametrize("initialization", ["gaussian", "pissa"])
def test_lora_trains_every_layer_and_merging_changes_nothing(case, initialization):
    layer_types = (nn.Linear,) if initialization == "pissa" else (nn.Linear, nn.Embedding)
    targets = [name for name, module in case.model.named_modules() if isinstance(module, layer_types)]
    base = copy.deepcopy(case.model)
    base.config.freeze_word_embeddings = True
    model = get_peft_model(base, LoraConfig(r=2, target_modules=targets, init_lora_weights=initialization))
    assert_outputs_match(run_every_path(model, case), run_every_path(copy.deepcopy(case.model), case))

    adapters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    for parameter in adapters.values():
        parameter.data.add_(0.3 * torch.randn_like(parameter))
    adapted = run_every_path(model, case)
    assert [name for name, parameter in adapters.items() if not parameter.grad.any()] == []
    assert_outputs_match(run_every_path(model.merge_and_unload().requires_grad_(), case), adapted)


class Negation(nn.Module):
    def forward(self, weight):
        return -weight


@pytest.mark.parametrize("method", ["pruning", "parametrization"])
def test_each_reparametrized_weight_is_used(case, method):
    for name, _ in case.model.named_parameters():
        layer_name, _, weight_name = name.rpartition(".")
        if weight_name not in ("weight", "weight_hh_l0", "pairs") or "directions.1" in name:
            continue
        model = copy.deepcopy(case.model)
        expected_model = copy.deepcopy(case.model)
        expected_model.get_parameter(name).data.neg_()
        layer = model.get_submodule(layer_name)
        if method == "pruning":
            prune.l1_unstructured(layer, weight_name, 0.5)
            layer.get_parameter(f"{weight_name}_orig").data.neg_()  # As an optimizer step would change it.
            expected_model.get_parameter(name).data.mul_(layer.get_buffer(f"{weight_name}_mask"))
        else:
            parametrize.register_parametrization(layer, weight_name, Negation())
        assert_outputs_match(run_every_path(model, case), run_every_path(expected_model, case))


@pytest.mark.filterwarnings("ignore:.*backward hook")
@pytest.mark.parametrize("hook_type", ["forward", "forward_pre", "full_backward"])
def test_a_hook_on_any_layer_runs_on_every_path(case, hook_type):
    model = copy.deepcopy(case.model)
    batch = case.collate(case.examples[:2])
    input_ids = batch["input_ids"][:1, :2]
    paths = [lambda: model.train()(**batch).loss.backward()]
    if hook_type != "full_backward":
        paths += [
            torch.no_grad()(lambda: model.eval()(input_ids)),
            torch.no_grad()(lambda: model.decode_words(input_ids)),
        ]
    for name in get_layer_names(model):
        if hook_type == "full_backward" and name in ("", "tagger"):
            continue  # Torch does not support backward hooks on a module that returns a `ModelOutput`.
        calls = []
        with getattr(model.get_submodule(name), f"register_{hook_type}_hook")(lambda *_, calls=calls: calls.append(1)):
            for path in paths:
                calls.clear()
                path()
                assert calls, name


@pytest.mark.parametrize("name", ["", "tagger"])
def test_a_passive_hook_on_the_model_changes_nothing(case, name):
    model = copy.deepcopy(case.model)
    expected = run_every_path(model, case)
    model.get_submodule(name).register_forward_hook(lambda *_: None)
    assert_outputs_match(run_every_path(model, case), expected)


def test_the_pipeline_uses_logits_that_a_hook_has_changed():
    case = build_case("lstm-crf")
    model = copy.deepcopy(case.model)

    def prefer_date(module, inputs, output):
        output.logits[..., model.config.label2id["B-date"]] += 1000

    model.register_forward_hook(prefer_date)
    slots = SlotFillingPipeline(model, case.tokenizer, device="cpu")("to qzx")["slots"]
    assert [(slot["slot"], slot["value"]) for slot in slots] == [("date", "to"), ("date", "qzx")]


def test_nonlinear_hooks_apply_at_each_step_of_a_jordan_cell():
    cell = copy.deepcopy(build_case("jordan-one-way").model.tagger.layers[0].directions[0])
    for layer in (cell.feedback, cell.output):
        layer.register_forward_hook(lambda module, inputs, output: output.square() + 1)
    inputs = torch.randn(4, cell.input.in_features)
    probabilities = torch.zeros(cell.num_labels)
    expected = []
    for vector in inputs:
        expected.append((cell.input(vector) + cell.feedback(probabilities)).tanh())
        probabilities = cell.output(expected[-1]).softmax(0)
    assert_close(cell(inputs[None])[0], torch.stack(expected))


def test_hooks_that_shift_outputs_do_not_expose_padding():
    case = build_case("feedforward")
    model = copy.deepcopy(case.model)
    for module in (model.tagger.embeddings.trigrams, model.tagger.layers[0]):
        module.register_forward_hook(lambda module, inputs, output: output - 3)
    batched = model(**case.tokenizer(TEXTS, padding=True, return_tensors="pt"))
    single = model(**case.tokenizer(TEXTS[1:], return_tensors="pt"))
    assert_close(batched.intent_logits[1], single.intent_logits[0])


@pytest.mark.parametrize("layer_name", ["words", "projection"])
def test_fold_projection_includes_a_modified_layer(layer_name):
    config = NSEConfig(vocab_size=9, hidden_size=4, table_size=6)
    embeddings = WordEmbeddings(config)
    options = LoraConfig(r=2, target_modules=[layer_name], lora_dropout=0.5, init_lora_weights=False)
    get_peft_model(embeddings, options)
    words = embeddings.read(torch.arange(9)[None], torch.ones(1, 9))
    expected = embeddings.eval()(words)
    embeddings.train().fold_projection()
    assert_close(embeddings.eval()(words), expected)


def test_second_derivatives_are_correct_or_rejected(case, backend):
    model = copy.deepcopy(case.model).train()
    model.tagger.embeddings.requires_grad_(False)
    batch = case.collate(case.examples[:2])
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if backends.BACKEND == "numba" and model.config.cell in ("elman", "jordan"):
        with pytest.raises(RuntimeError, match="HF_SEQ_BACKEND=reference"):
            torch.autograd.grad(model(**batch).loss, parameters, create_graph=True)
        return
    directions = [torch.randn_like(parameter) for parameter in parameters]
    gradients = torch.autograd.grad(model(**batch).loss, parameters, create_graph=True)
    actual = torch.autograd.grad(gradients, parameters, directions)

    def compute_gradients_after(step):
        for parameter, direction in zip(parameters, directions, strict=True):
            parameter.data.add_(direction, alpha=step)
        return torch.autograd.grad(model(**batch).loss, parameters)

    step = 2e-4
    pairs = zip(compute_gradients_after(step), compute_gradients_after(-2 * step), strict=True)
    assert_close(actual, [(upper - lower) / (2 * step) for upper, lower in pairs], atol=0.02, rtol=0.02)
