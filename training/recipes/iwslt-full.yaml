# accelerate launch --config_file training/accelerate/gpus.yaml -m hf_seq train translate --recipe training/recipes/iwslt-full.yaml --output_dir runs/iwslt-full
#
# NOT YET RUN: neither these settings, which are a guess for a few GPUs, nor the download of this Hub set.
task: translate
train: bbaaaa/iwslt14-de-en-preprocess
source_lang: en
target_lang: de
vocab_size: 10000
hidden_size: 512
intermediate_size: 1024
dropout: 0.3
word_dropout: 0.1
per_device_train_batch_size: 128
learning_rate: 0.003
num_train_epochs: 40
bf16: true
save_steps: 0.025
eval_steps: 0.025
card:
  dataset: IWSLT14 English-German
  language: de
  example: I want to tell you a story about my grandmother.
  credit: >-
    The talks are TED speakers', translated by volunteers and collected by Cettolo et al. (2012, 2014), under CC BY-NC-ND
    3.0. The split is fairseq's, tokenised and lower-cased.
