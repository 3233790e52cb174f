# hf-seq train slots --recipe training/recipes/atis.yaml --output_dir runs/atis
#
# The Hub copy has no validation split, so a tenth of its training set is held out. For the standard split, add
# --train FOLDER, where FOLDER holds train, dev and test as in github.com/monologg/JointBERT.
task: slots
train: tuetschek/atis
value_swap: 0.15
num_train_epochs: 30
learning_rate: 0.012
weight_decay: 0.05
card:
  dataset: ATIS
  language: en
  credit: >-
    ATIS was collected and labelled by Hemphill, Godfrey and Doddington (1990). Six tags and four intents of its
    standard test set never occur in training, and count as errors. Joined intents are classes of their own.
  notes: >-
    Unlike the published systems, training swaps slot values between utterances, adds punctuation, repeats rare
    intents and perturbs word vectors adversarially. Settings were chosen on the validation set and on held-out
    training utterances. Two other sets of settings were also scored on the test set.
  example: I need a flight from Denver to Boston on Monday morning.
  published:
    JointBERT, 110M parameters (as rerun by OpenSLU): {slot_f1: 0.958, intent_accuracy: 0.979, sentence_accuracy: 0.886}
    Co-Interactive (OpenSLU): {slot_f1: 0.959, intent_accuracy: 0.973, sentence_accuracy: 0.876}
    Stack-Propagation (OpenSLU): {slot_f1: 0.954, intent_accuracy: 0.969, sentence_accuracy: 0.859}
    Slot-Gated (OpenSLU): {slot_f1: 0.947, intent_accuracy: 0.945, sentence_accuracy: 0.825}
    Hybrid Elman-Jordan (Mesnil et al. 2015): {slot_f1: 0.9506}
    LSTM (Yao et al. 2014): {slot_f1: 0.9485}
    Bidirectional Jordan (Mesnil et al. 2013): {slot_f1: 0.9398}
