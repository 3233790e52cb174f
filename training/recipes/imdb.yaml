# hf-seq train classify --recipe training/recipes/imdb.yaml --output_dir runs/imdb
#
# Or --train with the aclImdb folder, or any copy with the columns text and label.
task: classify
train: stanfordnlp/imdb
vectors: FacebookAI/roberta-base
table_size: 768
freeze_word_embeddings: true
word_input: word
form: nse_lstm
pooling: max
hidden_size: 128
dropout: 0.08
adversarial_step: 0.04
adversarial_start: 0.15
learning_rate: 0.004
num_train_epochs: 4
bf16: true
eval_steps: 0.25
save_steps: 0.25
card:
  dataset: IMDB
  language: en
  credit: >-
    The Large Movie Review Dataset was collected by Maas et al. (2011), and its labels come from the reviewers' own
    ratings. 123 of its test texts also occur in its training half.
  notes: >-
    The paper's ten-class IMDB is other data, and its scores cannot be compared. Unlike the paper's, this model starts
    from a language model's input embeddings in place of GloVe, through a learnt projection, is narrower, and uses max
    pooling and adversarial steps. It does not use the unlabelled reviews. Settings were chosen at width 64, on 5,000
    training reviews in blocks, since a random hold-out shares its films with the rest. The test set had been scored once
    before that, at 89.9 with trainable vectors. The Hub copy that the recipe names has not been run.
  published:
    One-hot LSTM: {accuracy: 0.919}
