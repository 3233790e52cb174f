"""Train an NSE classifier with the stock Trainer. Copy this file and change what you need.

python training/train_classifier.py OUTPUT_DIR [DATA]
"""

import sys

import torch
from transformers import DataCollatorWithPadding, Trainer, TrainingArguments, set_seed

import hf_seq

output_dir, *source = sys.argv[1:]
data = hf_seq.load_texts(source[0]) if source else hf_seq.generate_reviews(1500)
splits = data.train_test_split(test_size=0.1, seed=0)

set_seed(0)
model, tokenizer = hf_seq.build_classifier(splits["train"], hidden_size=64)
trainer = Trainer(
    model,
    TrainingArguments(
        output_dir,
        per_device_train_batch_size=32,
        num_train_epochs=6,
        learning_rate=5e-3,
        warmup_steps=0.1,
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=not torch.accelerator.is_available(),  # Without it, processes on a CPU would not meet.
    ),
    data_collator=DataCollatorWithPadding(tokenizer),
    train_dataset=hf_seq.ClassExamples(splits["train"], tokenizer, model.config),
    eval_dataset=hf_seq.ClassExamples(splits["test"], tokenizer, model.config),
    processing_class=tokenizer,
)
trainer.train()
if trainer.is_world_process_zero():
    model.save_pretrained(output_dir)
    tokenizer.save_pretrained(output_dir)
