# hf-seq train classify --recipe training/recipes/sick.yaml --train data/sick --output_dir runs/sick
#
# The folder holds SemEval 2014's SICK_train.txt, SICK_trial.txt and SICK_test_annotated.txt.
task: classify
vectors: FacebookAI/roberta-base
extra_vector_words: 2000
word_input: word
hidden_size: 64
num_train_epochs: 6
card:
  dataset: SICK entailment
  language: en
  example: A man is playing a guitar.
  credit: SICK was built and labelled by Marelli et al. (2014).
  notes: >-
    The paper's entailment task is SNLI, which has not been run. Unlike the paper's, this model marks the words that the
    two sentences share, and uses max pooling and adversarial steps. Settings were chosen on the validation set.
