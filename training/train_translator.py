"""Train a translator with the stock Seq2SeqTrainer. Copy this file and change what you need.

python training/train_translator.py OUTPUT_DIR [DATA SOURCE_LANG TARGET_LANG]
"""

import sys

import torch
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments, pipeline, set_seed

import hf_seq
from hf_seq.metrics import TranslationScores

output_dir, *source = sys.argv[1:]
if source:
    data = hf_seq.load_pairs(source[0], source_lang=source[1], target_lang=source[2])
else:
    data = hf_seq.generate_phrases(2000)
splits = data.train_test_split(test_size=min(500, len(data) // 20), seed=0)

set_seed(0)
model, tokenizer = hf_seq.build_translator(splits["train"], hidden_size=64, intermediate_size=128)
train, validation = (hf_seq.PairExamples(splits[name], tokenizer) for name in ("train", "test"))
for place, reason in [*train.left_out, *validation.left_out]:
    print(f"Leaving out {place}: {reason}", file=sys.stderr)

trainer = Seq2SeqTrainer(
    model,
    Seq2SeqTrainingArguments(
        output_dir,
        per_device_train_batch_size=32,
        per_device_eval_batch_size=32,
        num_train_epochs=5,
        learning_rate=1e-2,
        warmup_steps=0.1,
        label_smoothing_factor=0.1,
        eval_strategy="epoch",
        save_strategy="no",
        use_cpu=not torch.accelerator.is_available(),  # Without it, processes on a CPU would not meet.
    ),
    data_collator=DataCollatorForSeq2Seq(tokenizer, model),
    train_dataset=train,
    eval_dataset=validation,
    processing_class=tokenizer,
)
trainer.train()
if trainer.is_world_process_zero():
    model.save_pretrained(output_dir)
    tokenizer.save_pretrained(output_dir)
    # Score the pipeline on the original text of every pair. Decoded labels would be normalized by the tokenizer.
    sources, references = (list(splits["test"][name]) for name in data.column_names[:2])
    translate = pipeline("nse-translation", model=output_dir)
    predictions = [output["translation_text"] for output in translate(sources)]
    scores = TranslationScores().compute(predictions=predictions, references=references)
    print(f"Validation BLEU: {scores['bleu']:.1f}")
