"""Policy gradient for tours, in a plain Accelerate loop. Copy this file and change what you need.

accelerate launch --config_file training/accelerate/cpus.yaml training/accelerate_loop.py OUTPUT_DIR
"""

import sys

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

import hf_seq

accelerator = Accelerator(cpu=not torch.accelerator.is_available())
set_seed(0, device_specific=True)  # Each process draws its own instances. `prepare` gives all the same weights.
config = hf_seq.PointerNetConfig(
    problem="tsp", structure="tour", architecture="attention", hidden_size=32, policy_starts=8
)
model = hf_seq.PointerNetModel(config)
model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=5e-3))

model.train()
for step in range(1, 101):
    loss = model(torch.rand(16, 10, 2, device=accelerator.device)).loss
    accelerator.backward(loss)
    accelerator.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 20 == 0:
        accelerator.print(f"Step {step}: mean length {accelerator.reduce(loss.detach(), 'mean'):.3f}")

if accelerator.is_main_process:
    accelerator.unwrap_model(model).save_pretrained(sys.argv[1])
