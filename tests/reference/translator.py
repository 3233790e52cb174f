"""The translators' equations, a step at a time for one pair, without padding."""

import torch

from tests.reference.nse import cell_step, encode


def run(weights, inputs):
    hidden = cell = inputs.new_zeros(len(weights[0]) // 4)
    outputs = []
    for x in inputs:
        hidden, cell = cell_step(weights, x, hidden, cell)
        outputs.append(hidden)
    return torch.stack(outputs)


def dense(layer, values):
    return values @ layer.weight.T + (0 if layer.bias is None else layer.bias)


def logits(model, source, previous):
    config, encoder, decoder = model.config, model.model.encoder, model.model.decoder
    table = encoder.embed_tokens.weight
    x, y = table[source], table[previous]
    if config.bidirectional:
        x = x + run(list(encoder.backward.parameters()), x.flip(0)).flip(0)
    if config.form == "lstm_lstm":
        weights = list(encoder.core.parameters())
        h = run(weights[4:], run(weights[:4], x))
    else:
        h, [memory], _ = encode(encoder.core, x, [x])
    a = encoder.norm(x + h)

    if config.form == "nse_nse":
        d = encode(decoder.core, y, [memory])[0]
    else:
        lower = run(list(decoder.core.lower.parameters()), y)
        joined = torch.stack([torch.cat([o, (a / 2 @ o).softmax(0) @ a / 2]) for o in lower])
        d = run(list(decoder.core.upper.parameters()), joined)

    rows, heads = [], config.num_attention_heads
    for q in decoder.query_norm(y + d):
        parts = dense(decoder.query, q).chunk(heads), dense(encoder.key, a).chunk(heads, 1), a.chunk(heads, 1)
        c = [(keys @ query / len(query) ** 0.5).softmax(0) @ values for query, keys, values in zip(*parts, strict=True)]
        u = decoder.context_norm(q + dense(decoder.context, torch.cat(c)))
        rows.append(table @ decoder.output_norm(u + dense(decoder.narrow, dense(decoder.widen, u).relu())))
    return torch.stack(rows)
