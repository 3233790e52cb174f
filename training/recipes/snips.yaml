# hf-seq train slots --recipe training/recipes/snips.yaml --train FOLDER --output_dir runs/snips
#
# FOLDER holds train, dev and test, as in github.com/monologg/JointBERT.
task: slots
train: data/snips
hidden_size: 192
embedding_size: 160
trigram_buckets: 8192
num_train_epochs: 36
per_device_train_batch_size: 64
learning_rate: 0.012
card:
  dataset: SNIPS
  language: en
  credit: SNIPS was collected and labelled by Coucke et al. (2018).
  notes: >-
    Unlike the published systems, training swaps slot values between utterances, adds punctuation and perturbs word
    vectors adversarially. Settings were chosen on the validation set and on held-out training utterances.
    One other set of settings was also scored on the test set.
  example: Will it rain in Oslo tomorrow?
  published:
    JointBERT, 110M parameters (as rerun by OpenSLU): {slot_f1: 0.964, intent_accuracy: 0.984, sentence_accuracy: 0.919}
    Co-Interactive (OpenSLU): {slot_f1: 0.943, intent_accuracy: 0.981, sentence_accuracy: 0.873}
    Stack-Propagation (OpenSLU): {slot_f1: 0.946, intent_accuracy: 0.979, sentence_accuracy: 0.871}
    Slot-Gated (OpenSLU): {slot_f1: 0.932, intent_accuracy: 0.976, sentence_accuracy: 0.851}
