"""Train a pointer network on convex hulls with the stock Trainer. Copy this file and change what you need.

python training/train_pointer.py OUTPUT_DIR [DATA]

For tours without labels, set problem="tsp", structure="tour" and policy_starts=8, and leave out the labels.
"""

import sys

import torch
from transformers import Trainer, TrainingArguments, set_seed

import hf_seq

output_dir, *source = sys.argv[1:]
data = hf_seq.load_points(source[0], "hull") if source else hf_seq.generate_points("hull", 4000, range(5, 16))
splits = data.train_test_split(test_size=0.05, seed=0)

set_seed(0)
config = hf_seq.PointerNetConfig(problem="hull", structure="ring", architecture="attention", hidden_size=32)
model = hf_seq.PointerNetModel(config)
trainer = Trainer(
    model,
    TrainingArguments(
        output_dir,
        per_device_train_batch_size=32,
        num_train_epochs=4,
        learning_rate=1e-2,
        warmup_steps=0.1,
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=not torch.accelerator.is_available(),  # Without it, processes on a CPU would not meet.
    ),
    data_collator=hf_seq.DataCollatorForPointing(),
    train_dataset=splits["train"],
    eval_dataset=splits["test"],
)
trainer.train()
if trainer.is_world_process_zero():
    model.save_pretrained(output_dir)
