# hf-seq train classify --recipe training/recipes/yelp-full.yaml --output_dir runs/yelp-full
#
# NOT YET RUN: neither these settings, which are a guess for 650,000 reviews, nor the download of this Hub set.
task: classify
train: Yelp/yelp_review_full
vectors: FacebookAI/roberta-base
word_input: word
min_count: 5
form: nse_lstm
hidden_size: 256
classifier_size: 256
dropout: 0.1
adversarial_step: 0
per_device_train_batch_size: 64
learning_rate: 0.002
num_train_epochs: 3
card:
  dataset: Yelp reviews, five classes
  language: en
  example: The food was fine, but we waited an hour for it.
  credit: >-
    Zhang, Zhao and LeCun (2015) drew these reviews, with their writers' own star ratings, from the Yelp Dataset
    Challenge.
  notes: The paper's Yelp 2013 is other data, so its scores cannot be compared.
