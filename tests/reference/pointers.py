"""The networks of Vinyals et al. and the structures of answers, one step at a time."""

import itertools

import torch


def lstm_step(lstm, inputs, states):
    """`states` holds (h, c) for each layer."""
    new = []
    for layer, (hidden, cell) in enumerate(states):
        w, u, b, d = (getattr(lstm, f"{name}_l{layer}") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
        i, f, g, o = (w @ inputs + u @ hidden + b + d).chunk(4)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        inputs = o.sigmoid() * cell.tanh()
        new.append((inputs, cell))
    return new


def paper_logits(model, points, choices):
    """For one unpadded instance: a row of logits, end first, before each of `choices` and after the last."""
    net, config = model.network, model.config
    zero = torch.zeros(config.hidden_size, dtype=points.dtype)
    states, encoded = [(zero, zero)] * config.num_hidden_layers, [net.end]
    for point in points:
        states = lstm_step(net.encoder, point, states)
        encoded.append(states[-1][0])
    rows, context = [], zero
    for fed in [net.start, *(points[index] for index in choices)]:
        attends = config.architecture == "seq2seq_attention"
        states = lstm_step(net.decoder, torch.cat([fed, context]) if attends else fed, states)
        decoded = states[-1][0]
        if config.architecture == "seq2seq":
            rows.append(net.output(decoded))
            continue
        scores = torch.stack([net.v @ torch.tanh(net.key.weight @ e + net.query.weight @ decoded) for e in encoded])
        context = sum(weight * e for weight, e in zip(scores.softmax(0), encoded, strict=True))
        rows.append(net.output(torch.cat([decoded, context])) if attends else scores)
    return torch.stack(rows)


def all_answers(structure, size):
    """Every answer of the structure, as a flat tuple."""
    if structure == "triples":
        return [
            sum(spelled, ())
            for count in range(1, 2 * size - 4)
            for triples in itertools.permutations(itertools.combinations(range(size), 3), count)
            for spelled in itertools.product(*map(itertools.permutations, triples))
        ]
    least = {"permutation": size, "tour": size, "ring": 3}.get(structure, 0)
    return [answer for count in range(least, size + 1) for answer in itertools.permutations(range(size), count)]


def is_answer(structure, size, answer):
    if not all(0 <= index < size for index in answer):
        return False
    if structure == "triples":
        triples = {frozenset(answer[at : at + 3]) for at in range(0, len(answer), 3)}
        return 0 < 3 * len(triples) == len(answer) == sum(map(len, triples)) and len(triples) <= 2 * size - 5
    return len(set(answer)) == len(answer) >= {"permutation": size, "tour": size, "ring": 3}.get(structure, 0)
