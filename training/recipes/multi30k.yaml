# hf-seq train translate --recipe training/recipes/multi30k.yaml --train data/multi30k --test data/multi30k/test_2016_flickr --output_dir runs/multi30k
#
# The folder holds train, val and test_2016_flickr, each as .en and .de: the raw text of task 1 in
# github.com/multi30k/dataset.
task: translate
source_lang: en
target_lang: de
dropout: 0.2
per_device_train_batch_size: 96
learning_rate: 0.007
num_train_epochs: 5
weight_averaging: 0.15
eval_steps: 0.2
card:
  dataset: Multi30k English-German
  language: de
  example: A man in a red shirt is playing with a dog on the beach.
  credit: >-
    Multi30k (Elliott et al. 2016) has Flickr30k's crowd-sourced captions, which professional translators put into German,
    under CC BY-NC-SA 4.0. The test set is that of 2016.
  notes: >-
    The NSE paper does not use this data. The model reads and writes raw text, with letter case. Papers on Multi30k
    report lower-cased BLEU after Moses' tokeniser, which is close to the lower-cased column but not the same. Settings
    were chosen on the validation set.
