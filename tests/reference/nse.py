"""The NSE's equations, a step and a row at a time, without padding."""

import torch


def cell_step(weights, inputs, hidden, cell):
    w, u, b, d = weights
    i, f, g, o = (w @ inputs + u @ hidden + b + d).chunk(4)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell


def encode(nse, inputs, memories):
    """The outputs, the final memories, and each memory's read weights."""
    o = o_cell = h = h_cell = inputs.new_zeros(inputs.shape[1])
    outputs, weights = [], []
    for x in inputs:
        o, o_cell = cell_step(nse.read.parameters(), x, o, o_cell)
        keys = [(memory @ o).softmax(0) for memory in memories]
        composed = nse.compose(torch.cat([o, *(z @ memory for z, memory in zip(keys, memories, strict=True))]))
        h, h_cell = cell_step(nse.write.parameters(), composed, h, h_cell)
        memories = [(1 - z[:, None]) * memory + z[:, None] * h for z, memory in zip(keys, memories, strict=True)]
        outputs.append(h)
        weights.append(keys)
    return torch.stack(outputs), memories, [torch.stack(own) for own in zip(*weights, strict=True)]
