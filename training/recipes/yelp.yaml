# hf-seq train classify --recipe training/recipes/yelp.yaml --train data/yelp10k --output_dir runs/yelp
#
# The folder holds train, valid and test tables with the columns text and stars.
task: classify
vectors: FacebookAI/roberta-base
word_input: word
form: nse_lstm
hidden_size: 64
classifier_size: 64
dropout: 0.2
word_dropout: 0.1
rating_smoothing: 0.1
adversarial_step: 0.04
adversarial_start: 0.25
per_device_train_batch_size: 16
learning_rate: 0.007
num_train_epochs: 4
weight_averaging: 0.2
eval_steps: 0.125
card:
  dataset: Yelp sample
  language: en
  example: The food was fine, but we waited an hour for it.
  credit: >-
    These are 10,000 Yelp reviews with their writers' own star ratings, from the copy in
    github.com/RWooters/Textclassifier, split 8,000 / 1,000 / 1,000 in the order of its rows. With so few test reviews, an
    accuracy has a standard error of 1.6 points.
  notes: >-
    The paper's Yelp 2013 is other data, and far more of it, so its scores cannot be compared. Unlike the paper's, this
    model starts from a language model's input embeddings in place of GloVe, is narrower, and uses mean pooling, smoothed
    ratings and adversarial steps. Settings were chosen on the validation set. An earlier run of them scored 58.0 on
    the test set.
