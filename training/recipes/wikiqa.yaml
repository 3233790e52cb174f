# hf-seq train classify --recipe training/recipes/wikiqa.yaml --train data/wikiqa --output_dir runs/wikiqa
#
# The folder holds train, dev and test as in github.com/castorini/data, with the answerable questions only.
task: classify
vectors: FacebookAI/roberta-base
table_size: 768
freeze_word_embeddings: true
word_input: word
form: mma
hidden_size: 64
dropout: 0.2
adversarial_step: 0
learning_rate: 0.002
num_train_epochs: 2
card:
  dataset: WikiQA
  language: en
  example: How are glacier caves formed?
  credit: WikiQA was collected and labelled by Yang, Yih and Meek (2015). 1 marks a right answer.
  notes: >-
    Unlike the paper's, this model marks the words that question and answer share, and uses max pooling and no attention.
    It does not see an answer's place in its article. Settings were chosen on the validation set. The test set had been
    scored before, at a MAP of 66.2 without the learnt projection of the vectors.
  published:
    MMA-NSE with attention (Munkhdalai and Yu 2017): {map: 0.681, mrr: 0.699}
