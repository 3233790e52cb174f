# hf-seq train translate --recipe training/recipes/iwslt14.yaml --train data/iwslt14_de_en --output_dir runs/iwslt14
#
# The folder holds train, valid and test, each as .en and .de, prepared as by fairseq's prepare-iwslt14.sh.
task: translate
source_lang: en
target_lang: de
dropout: 0.15
word_dropout: 0.05
learning_rate: 0.006
num_train_epochs: 6
save_steps: 0.05
card:
  dataset: IWSLT14 English-German
  language: de
  example: I want to tell you a story about my grandmother.
  credit: >-
    The talks are TED speakers', translated by volunteers and collected by Cettolo et al. (2012, 2014), under CC BY-NC-ND
    3.0. Validation and test are fairseq's standard split. Training has about half of the standard 160,239 pairs: a pool
    of public subsets, without duplicates or any pair of the other splits. All of it is tokenised and lower-cased.
  notes: >-
    The paper trained on 110,439 pairs of at most 25 words for 40 epochs, with a word vocabulary, and decoded greedily.
    This model also learns from longer pairs, and has subword pieces, a backward LSTM, residual connections and four
    attention heads. Its settings were chosen on Multi30k's validation set.
  published:
    NSE-NSE, greedy (Munkhdalai and Yu 2017): {bleu_short: 17.93}
    NSE-LSTM, greedy (Munkhdalai and Yu 2017): {bleu_short: 17.13}
    LSTM-LSTM, greedy (Munkhdalai and Yu 2017): {bleu_short: 17.02}
