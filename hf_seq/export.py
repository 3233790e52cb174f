"""`hf-seq export --onnx`: a tagger from token ids to decoded tags and intent, for any batch and length."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import TokenizersBackend

from .errors import InputError
from .models.modeling_rnn_tagger import RnnTaggerForTokenClassification

OPSET = 18
MODEL_NAME = "model.onnx"
REQUIRED_PACKAGES = ("onnx", "onnxscript")
EXPORTER_LOGGERS = ("torch.onnx", "onnxscript", "onnx_ir")
# For each `nn.RNNBase.mode`: the ONNX operator, the torch index of each of its gates, and its attributes.
RECURRENT_OPERATORS = {
    "RNN_TANH": ("RNN", [0], {}),
    "GRU": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "LSTM": ("LSTM", [0, 3, 1, 2], {}),
}


class _OnnxEmbeddingBag(nn.Module):
    """The mean of each bag from cumulative sums. `nn.EmbeddingBag` would be exported as a loop over the words."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table

    def forward(self, ids: Tensor, starts: Tensor) -> Tensor:
        totals = functional.pad(functional.embedding(ids, self.table).double(), (0, 0, 1, 0)).cumsum(0)
        ends = torch.cat([starts[1:], starts.new_full((1,), ids.shape[0])])
        sums = totals.index_select(0, ends) - totals.index_select(0, starts)
        return sums.float() / (ends - starts).clamp(min=1)[:, None]


class _OnnxRecurrentLayer(nn.Module):
    """A one-layer, unidirectional torch RNN as one ONNX operator. The exporter fixes the length of an `nn.RNN`."""

    def __init__(self, cell: nn.RNNBase) -> None:
        super().__init__()
        self.operator, gate_order, attributes = RECURRENT_OPERATORS[cell.mode]
        self.attributes = attributes
        self.hidden_size = cell.hidden_size
        input_weight, hidden_weight, *biases = (
            parameter.unflatten(0, (len(gate_order), -1))[gate_order].flatten(0, 1)[None]
            for parameter in cell.all_weights[0]
        )
        self.input_weight = nn.Buffer(input_weight)
        self.hidden_weight = nn.Buffer(hidden_weight)
        self.bias = nn.Buffer(torch.cat(biases, dim=1))

    def forward(self, inputs: Tensor) -> tuple[Tensor, None]:
        batch_size, num_words, _ = inputs.shape
        states = torch.onnx.ops.symbolic(
            self.operator,
            (inputs.transpose(0, 1), self.input_weight, self.hidden_weight, self.bias),
            {"hidden_size": self.hidden_size, **self.attributes},
            dtype=inputs.dtype,
            shape=(num_words, 1, batch_size, self.hidden_size),
            version=OPSET,
        )
        return states.squeeze(1).transpose(0, 1), None


class _OnnxTagger(nn.Module):
    """The tagger with the graph's outputs: each head's argmax, then its logits."""

    def __init__(self, model: RnnTaggerForTokenClassification) -> None:
        super().__init__()
        self.model = model.float().requires_grad_(False)
        for name, module in list(model.named_modules()):
            if isinstance(module, nn.EmbeddingBag):
                model.set_submodule(name, _OnnxEmbeddingBag(module.weight))
            elif isinstance(module, nn.RNNBase):
                model.set_submodule(name, _OnnxRecurrentLayer(module))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        output = self.model(input_ids, attention_mask)
        # ONNX Runtime mishandles a negative axis of an empty tensor.
        outputs = (output.logits.argmax(2), output.logits)
        if output.intent_logits is None:
            return outputs
        return *outputs, output.intent_logits.argmax(1), output.intent_logits


def export_onnx(model: RnnTaggerForTokenClassification, tokenizer: TokenizersBackend, directory: Path) -> None:
    """Write the graph, the tokenizer and the config to `directory`. `model` is unusable afterwards."""
    if missing_packages := [name for name in REQUIRED_PACKAGES if find_spec(name) is None]:
        raise InputError(
            f"--onnx requires {' and '.join(missing_packages)}. Install hf-seq with its `onnx` extra, hf-seq[onnx], "
            f"or run `pip install {' '.join(REQUIRED_PACKAGES)}`."
        )
    if directory.exists() and not (directory.is_dir() and not any(directory.iterdir())):
        raise InputError(f"--onnx must be a new or empty directory, got {directory}.")
    graph = _serialize_graph(model, tokenizer)
    backend = tokenizer.backend_tokenizer
    backend.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / MODEL_NAME).write_bytes(graph)
        (directory / "tokenizer.json").write_text(backend.to_str(), encoding="utf-8")
        model.config.name_or_path = ""  # It can be a local path.
        model.config.to_json_file(directory / "config.json", use_diff=False)
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}.") from None


def _serialize_graph(model: RnnTaggerForTokenClassification, tokenizer: TokenizersBackend) -> bytes:
    from onnxscript import ir

    example = tokenizer(["to be or not", "xqzv"], padding=True, return_tensors="pt")
    input_names = ["input_ids", "attention_mask"]
    output_names = ["tags", "logits"]
    if model.config.intents:
        output_names += ["intent", "intent_logits"]
    with _silence_exporter():
        program = torch.onnx.export(
            _OnnxTagger(model).eval(),
            tuple(example[name] for name in input_names),
            input_names=input_names,
            output_names=output_names,
            dynamic_shapes={name: {0: "batch", 1: "tokens"} for name in input_names},
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for graph in program.model.graphs():
        # ONNX Runtime warns about an unused initializer, which the exporter can leave in a loop body.
        for name, initializer in list(graph.initializers.items()):
            if not initializer.uses() and not initializer.is_graph_output():
                del graph.initializers[name]
        # The exporter's metadata contains stack traces, with local paths.
        values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
        for element in (graph, *graph, *values):
            element.metadata_props.clear()
    return ir.to_proto(program.model).SerializeToString()


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress the exporter's warnings, which concern its own internals."""
    levels = {logger: logger.level for logger in map(logging.getLogger, EXPORTER_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
