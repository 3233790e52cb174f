"""The taggers' equations for one utterance, a step at a time."""

import torch


def feedforward(cell, inputs):
    return [torch.tanh(cell.weight @ x + cell.bias) for x in inputs]


def elman(cell, inputs):
    h, states = torch.zeros(cell.hidden_size), []
    for x in inputs:
        h = torch.tanh(cell.weight_ih_l0 @ x + cell.weight_hh_l0 @ h + cell.bias_ih_l0 + cell.bias_hh_l0)
        states.append(h)
    return states


def jordan(cell, inputs):
    y, states = torch.zeros(cell.output.out_features), []
    for x in inputs:
        h = torch.tanh(cell.input.weight @ x + cell.feedback.weight @ y + cell.input.bias)
        y = torch.softmax(cell.output.weight @ h + cell.output.bias, 0)
        states.append(h)
    return states


def lstm(cell, inputs):
    h = c = torch.zeros(cell.hidden_size)
    states = []
    for x in inputs:
        i, f, g, o = (cell.weight_ih_l0 @ x + cell.weight_hh_l0 @ h + cell.bias_ih_l0 + cell.bias_hh_l0).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        states.append(h)
    return states


def gru(cell, inputs):
    h, states = torch.zeros(cell.hidden_size), []
    for x in inputs:
        xr, xz, xn = (cell.weight_ih_l0 @ x + cell.bias_ih_l0).chunk(3)
        hr, hz, hn = (cell.weight_hh_l0 @ h + cell.bias_hh_l0).chunk(3)
        z = (xz + hz).sigmoid()
        h = (1 - z) * torch.tanh(xn + (xr + hr).sigmoid() * hn) + z * h
        states.append(h)
    return states


def encode(model, vectors):
    """The last layer's states for these word vectors."""
    reach, run = model.config.context_window // 2, globals()[model.config.cell]
    padded = [torch.zeros_like(vectors[0])] * reach + list(vectors) + [torch.zeros_like(vectors[0])] * reach
    states = [torch.cat(padded[t : t + 2 * reach + 1]) for t in range(len(vectors))]
    for layer in model.layers:
        forward, *backward = layer.directions
        directions = [run(forward, states)] + [run(cell, states[::-1])[::-1] for cell in backward]
        states = [torch.cat(pair) for pair in zip(*directions, strict=True)]
    return torch.stack(states)
