"""Adapters, pruning and hooks apply to every layer of every family, whichever fast path would otherwise run."""

import copy

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

from tests.support.families import CASES

CASE_NAMES = [
    *("nse-mma-attention", "nse-nse", "nse-projected", "translator-lstm-lstm", "translator-nse-nse"),
    *("pointer-paper", "seq2seq-attention", "pointer-neighbours", "pointer-triples"),
]
LAYER_CLASSES = (nn.Linear, nn.RNNBase, nn.LSTMCell, nn.Embedding, nn.EmbeddingBag, nn.LayerNorm)


@pytest.fixture(params=CASE_NAMES)
def model_case(request):
    return CASES[request.param]()


def create_entry_points(model_case):
    """Return functions of a model that cover training, inference and, if the family has it, decoding."""
    batch = dict(model_case.collate(model_case.examples[:2]))
    is_translator = model_case.model.config.is_encoder_decoder
    inputs = {name: batch[name] for name in (model_case.model.main_input_name, "attention_mask")}

    def train(model):
        return model.train()(**batch, **({"output_logits": False} if is_translator else {})).loss

    @torch.no_grad()
    def infer(model):
        return model.eval()(**batch).logits

    def decode(model):
        options = {"max_new_tokens": 3, "num_beams": 2, "output_scores": True} if is_translator else {}
        return model.eval().generate(**inputs, **options, return_dict_in_generate=True).sequences_scores

    return [train, infer, decode] if hasattr(model_case.model, "generate") else [train, infer]


def get_layers(model):
    return {name: module for name, module in model.named_modules() if isinstance(module, LAYER_CLASSES)}


def test_forward_hook_runs_on_every_layer(model_case):
    model = model_case.model
    layers = get_layers(model) | {name: module for name, module in model.named_modules() if name.endswith(".core")}
    for entry_point in create_entry_points(model_case):
        expected = entry_point(model)
        for name, layer in layers.items():
            calls = []
            with layer.register_forward_hook(lambda *arguments, calls=calls: calls.append(arguments)):
                assert_close(entry_point(model), expected, atol=1e-4, rtol=1e-4)
            assert calls, (name, entry_point.__name__)


def test_pruned_layers_use_their_current_weights(model_case):
    model = model_case.model
    if hasattr(model, "lm_head"):
        model.lm_head.weight = nn.Parameter(model.lm_head.weight.detach().clone())
    reference = copy.deepcopy(model)
    for name, layer in get_layers(model).items():
        weight_name = next(key for key, _ in layer.named_parameters() if key.startswith("weight"))
        prune.random_unstructured(layer, weight_name, 0.3)
        # As after an optimizer step, the pruned weight is stale until the layer is called.
        original = getattr(layer, f"{weight_name}_orig").data.mul_(1.2)
        reference.get_parameter(f"{name}.{weight_name}").data.copy_(original * getattr(layer, f"{weight_name}_mask"))
    for entry_point in create_entry_points(model_case):
        assert_close(entry_point(model), entry_point(reference), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("initialization", [True, "pissa"])
def test_lora_trains_and_merging_changes_nothing(model_case, initialization):
    layers = get_layers(model_case.model)
    # The translator's output layer shares its weight with the embeddings, which merging would change too.
    targets = [name for name, layer in layers.items() if isinstance(layer, nn.Linear) and name != "lm_head"]
    entry_points = create_entry_points(model_case)
    model = get_peft_model(model_case.model, LoraConfig(r=1, target_modules=targets, init_lora_weights=initialization))
    entry_points[0](model).backward()
    adapters = {name: parameter for name, parameter in model.named_parameters() if "lora_B" in name}
    assert len(adapters) == len(targets)
    assert [name for name, parameter in adapters.items() if parameter.grad is None] == []
    for parameter in adapters.values():
        parameter.data.add_(0.03 * torch.randn_like(parameter))
    expected = [entry_point(model) for entry_point in entry_points]
    merged = model.merge_and_unload()
    assert_close([entry_point(merged) for entry_point in entry_points], expected, atol=1e-3, rtol=1e-3)


def test_backward_hook_runs_on_the_nse_compose_layer():
    model_case = CASES["nse-sentence"]()
    calls = []
    model_case.model.nse.encoder.compose.register_full_backward_hook(lambda *arguments: calls.append(arguments))
    create_entry_points(model_case)[0](model_case.model).backward()
    assert calls
