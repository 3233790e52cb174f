# hf-seq train classify --recipe training/recipes/imdb-rating.yaml --train data/imdb --output_dir runs/imdb-rating
#
# The folder holds train and test tables with the columns text and rating. In aclImdb, the rating ends a file's name;
# the Hub copy lacks it.
task: classify
label_column: rating
vectors: FacebookAI/roberta-base
table_size: 768
freeze_word_embeddings: true
word_input: word
form: nse_lstm
pooling: max
hidden_size: 64
dropout: 0.05
rating_smoothing: 0.1
adversarial_step: 0
learning_rate: 0.005
num_train_epochs: 2
bf16: true
eval_steps: 0.5
save_steps: 0.5
card:
  dataset: IMDB by rating
  language: en
  credit: >-
    The Large Movie Review Dataset was collected by Maas et al. (2011). The labels are the reviewers' own ratings, 1 to 4
    and 7 to 10.
  notes: >-
    The paper's ten-class IMDB is other data, and its scores cannot be compared. The settings are a shorter form of the
    two-class recipe's, and were not tuned for ratings.
