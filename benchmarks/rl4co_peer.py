"""Greedy decoding by rl4co's pointer network, in rl4co's own environment, for `pointer_speed.py`."""

from functools import partial

import torch
from rl4co.envs import TSPEnv
from rl4co.models.zoo.ptrnet import PointerNetworkPolicy
from timing import read_job, serve


def decode(policy: PointerNetworkPolicy, env: TSPEnv, batches: list) -> None:
    for inputs in batches:
        policy(inputs, env=env, phase="test", decode_type="greedy")


job, runs = read_job(), {}
with torch.inference_mode():
    for size, width in job["cases"]:
        env, policy = (
            TSPEnv(generator_params={"num_loc": size}, check_solution=False),
            PointerNetworkPolicy("tsp", width, width),
        )
        for batch, count in job["batches"]:
            runs[f"{size} {width} {batch}"] = partial(decode, policy, env, [env.reset(batch_size=[batch])] * count)
    serve(runs)
