"""What every model must do, whatever its family."""

import copy
import math
from unittest.mock import patch

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoConfig, AutoModel, AutoTokenizer, Trainer, TrainingArguments

import hf_seq
from hf_seq.models import backends
from hf_seq.models.hub_model import HubModel
from tests.support.fake_hub import TOKEN
from tests.support.families import CASES
from tests.support.processes import WITHOUT_PACKAGE, run_python


@pytest.fixture(params=CASES)
def subject(request):
    return CASES[request.param]()


def outputs_by_row(subject, examples, model=None, collate=None):
    batch = (collate or subject.collate)(examples)
    with torch.no_grad():
        output = (model or subject.model)(**batch)
    return [subject.own_outputs(output, batch, row) for row in range(len(examples))]


def stock_trainer(subject, folder, examples, model=None, **arguments):
    args = TrainingArguments(folder, use_cpu=True, save_strategy="no", disable_tqdm=True, **arguments)
    return Trainer(model or subject.model, args, subject.collate, examples, examples)


def test_every_public_model_is_in_the_suite():
    covered = {type(module) for build in CASES.values() for module in build().model.modules()}
    public = {value for value in vars(hf_seq).values() if isinstance(value, type) and issubclass(value, HubModel)}
    assert public - {HubModel} <= covered


def test_a_batch_gives_what_each_input_gives_alone(subject, backend):
    alone = [outputs_by_row(subject, [example])[0] for example in subject.examples]
    assert_close(outputs_by_row(subject, subject.examples), alone, atol=1e-4, rtol=1e-4)


def test_the_side_of_padding_does_not_matter(subject, backend):
    right, right_loss = (
        outputs_by_row(subject, subject.examples),
        subject.model(**subject.collate(subject.examples)).loss,
    )
    assert_close(outputs_by_row(subject, subject.examples, collate=subject.collate_left), right)
    assert_close(subject.model(**subject.collate_left(subject.examples)).loss, right_loss)


@pytest.mark.parametrize("fill", [None, 0.25])
def test_save_and_load_through_the_auto_classes(subject, tmp_path, fill):
    for parameter in subject.model.parameters() if fill else []:
        parameter.data.fill_(fill)
    subject.save(tmp_path)
    loaded, info = getattr(transformers, subject.auto_class).from_pretrained(tmp_path, output_loading_info=True)
    assert type(loaded) is type(subject.model) and not any(info.values())
    assert_close(loaded.state_dict(), subject.model.state_dict(), atol=0, rtol=0)
    assert_close(outputs_by_row(subject, subject.examples, loaded), outputs_by_row(subject, subject.examples))
    assert type(AutoConfig.from_pretrained(tmp_path)) is type(subject.model.config)
    if subject.tokenizer is not None:
        assert AutoTokenizer.from_pretrained(tmp_path).get_vocab() == subject.tokenizer.get_vocab()

    base, info = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not info["missing_keys"]
    assert_close(base.state_dict(), subject.model.base_model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("kept", [slice(0), slice(0, None, 2), slice(1, None, 2)])
def test_missing_weights_are_initialised_and_loaded_ones_kept(subject, kept):
    partial = dict(list(copy.deepcopy(subject.model.state_dict()).items())[kept])
    torch.use_deterministic_algorithms(True)  # Fills uninitialised memory with NaN, or the largest integer.
    try:
        model = type(subject.model).from_pretrained(
            None, config=subject.model.config, state_dict=copy.deepcopy(partial)
        )
    finally:
        torch.use_deterministic_algorithms(False)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        assert not tensor.is_meta and (tensor.abs() < 2**30).all(), name
    assert_close({name: model.state_dict()[name] for name in partial}, partial, atol=0, rtol=0)
    assert model(**subject.collate(subject.examples)).loss.isfinite()


def test_every_parameter_gets_a_gradient(subject):
    subject.model.train()(**subject.collate(subject.examples)).loss.backward()
    assert [name for name, parameter in subject.model.named_parameters() if not parameter.grad.any()] == []


def test_gradient_accumulation_is_exact(subject, tmp_path):
    weights = []
    for batch_size, steps in [(8, 1), (3, 3)]:
        trainer = stock_trainer(
            subject,
            tmp_path,
            subject.examples,
            copy.deepcopy(subject.model),
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=steps,
            max_steps=1,
            optim="sgd",
            learning_rate=1.0,
            max_grad_norm=0,
        )
        trainer.train()
        weights.append(trainer.model.state_dict())
    assert_close(weights[0], weights[1], atol=1e-5, rtol=1e-4)
    with pytest.raises(AssertionError):
        assert_close(weights[0], subject.model.state_dict(), atol=1e-3, rtol=0)


def test_stock_trainer_overfits_one_example(subject, tmp_path):
    trainer = stock_trainer(subject, tmp_path, subject.examples[:1], max_steps=80, learning_rate=0.05)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.02 < 0.2 < before
    assert len(trainer.predict(subject.examples).predictions) == len(subject.examples)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16])
def test_other_precisions_give_nearly_the_same_loss(subject, dtype):
    batch = subject.collate(subject.examples)
    expected = subject.model(**batch).loss.item()
    loss = subject.model.to(dtype)(**batch).loss
    loss.backward()
    assert math.isclose(loss.item(), expected, rel_tol=0.03)


PUSH = f"""
import sys, hf_seq, transformers
for name, auto in zip(sys.argv[1::2], sys.argv[2::2]):
    getattr(transformers, auto).from_pretrained(name).push_to_hub("user/" + name, token="{TOKEN}")
"""
FETCH = """
import torch, transformers
from safetensors.torch import load_file, save_file
for name, auto in zip(sys.argv[1::2], sys.argv[2::2]):
    outputs = {}
    for kind in ("AutoModel", auto):
        model = getattr(transformers, kind).from_pretrained("user/" + name, trust_remote_code=True)
        assert type(model).__module__.startswith("transformers_modules")
        with torch.no_grad():
            output = model(**load_file(name + ".inputs"))
        outputs |= {f"{kind}.{key}": value.contiguous() for key, value in output.items()}
    if hasattr(model, "generate"):
        outputs["generated"] = model.generate(**load_file(name + ".inputs"), num_beams=3).contiguous()
    save_file(outputs, name + ".outputs")
    model.train()(**load_file(name + ".batch")).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    model.save_pretrained(name + "-tuned")
    again = getattr(transformers, auto).from_pretrained(name + "-tuned", trust_remote_code=True)
    torch.testing.assert_close(again.state_dict(), model.state_dict())
"""


def test_hub_round_trip_without_the_package(hub, tmp_path):
    expected, tuned, arguments = {}, {}, []
    for name, build in CASES.items():
        subject = build()
        subject.save(tmp_path / name)
        batch = subject.collate(subject.examples)
        inputs = {key: batch[key] for key in (subject.model.main_input_name, "attention_mask")}
        save_file(inputs, tmp_path / f"{name}.inputs")
        models = {"AutoModel": subject.model.base_model, subject.auto_class: subject.model}
        expected[name] = {f"{kind}.{key}": value for kind in models for key, value in models[kind](**inputs).items()}
        if hasattr(subject.model, "generate"):
            # As without the package. Rounding differs between backends, and decides ties between beams.
            with patch.object(backends, "BACKEND", "reference"):
                expected[name]["generated"] = subject.model.generate(**inputs, num_beams=3)
        save_file(dict(batch), tmp_path / f"{name}.batch")
        subject.model.train()(**batch).loss.backward()
        torch.optim.SGD(subject.model.parameters(), lr=0.1).step()
        tuned[name] = subject
        arguments += [name, subject.auto_class]

    run_python("-c", PUSH, *arguments, cwd=tmp_path, env=hub.env)
    run_python("-c", WITHOUT_PACKAGE + FETCH, *arguments, cwd=tmp_path, env=hub.env)
    for name in CASES:
        assert_close(load_file(tmp_path / f"{name}.outputs"), expected[name], atol=1e-4, rtol=1e-4)
        loaded = getattr(transformers, tuned[name].auto_class).from_pretrained(tmp_path / f"{name}-tuned")
        assert_close(loaded.state_dict(), tuned[name].model.state_dict(), atol=1e-4, rtol=1e-4)
        assert {file for file in hub.repos[f"user/{name}"] if not file.endswith(".py")} == {
            "README.md",
            "config.json",
            "model.safetensors",
            *(["generation_config.json"] if name.startswith("translator") else []),
            *(["tokenizer.json", "tokenizer_config.json"] if tuned[name].tokenizer else []),
        }


def compute_gradients(model, batch, create_graph=False):
    options = {"output_logits": False} if model.config.is_encoder_decoder else {}
    return torch.autograd.grad(model(**batch, **options).loss, list(model.parameters()), create_graph=create_graph)


@pytest.mark.parametrize("name", ["jordan-one-way", "nse-sentence", "translator-lstm-lstm", "translator-nse-nse"])
def test_hessian_vector_product_is_correct_or_raises(name, backend):
    subject = CASES[name]()
    model = subject.model.train()
    batch = subject.collate(subject.examples)
    # Embedding bags have no second derivative in torch, and padding rows have no gradient.
    directions = [
        torch.randn_like(parameter) * ("embeddings" not in parameter_name)
        for parameter_name, parameter in model.named_parameters()
    ]
    if backend == "numba" and name != "translator-lstm-lstm":
        with pytest.raises(RuntimeError, match="HF_SEQ_BACKEND=reference"):
            compute_gradients(model, batch, create_graph=True)
        return
    gradients = compute_gradients(model, batch, create_graph=True)
    projection = sum(
        (gradient * vector).sum() for gradient, vector in zip(gradients, directions, strict=True) if vector.any()
    )
    actual = torch.autograd.grad(projection, list(model.parameters()))

    step_size = 1e-6
    shifted_gradients = []
    for sign in (1, -1):
        shifted = copy.deepcopy(model).double()
        for parameter, vector in zip(shifted.parameters(), directions, strict=True):
            parameter.data.add_(vector, alpha=sign * step_size)
        shifted_gradients.append(torch.nn.utils.parameters_to_vector(compute_gradients(shifted, batch)))
    expected = (shifted_gradients[0] - shifted_gradients[1]) / (2 * step_size)
    assert (torch.nn.utils.parameters_to_vector(actual) - expected).norm() < 0.02 * expected.norm()


def test_int32_inputs_match_int64(subject):
    batch = dict(subject.collate(subject.examples))
    narrow_batch = {name: tensor.int() if tensor.dtype == torch.int64 else tensor for name, tensor in batch.items()}
    assert_close(dict(subject.model(**narrow_batch)), dict(subject.model(**batch)))


def test_one_row_attention_mask_is_rejected(subject):
    batch = dict(subject.collate(subject.examples))
    batch["attention_mask"] = batch["attention_mask"][:1]
    with pytest.raises(ValueError, match=r"must have shape \(8, \d+\), got \(1, \d+\)"):
        subject.model(**batch)
