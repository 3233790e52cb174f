task: slots
recipe: training/recipes/atis.yaml
seeds: [1, 2, 3]
tables:
  - title: The cells compared
    description: >-
      Each has one layer, a softmax output and no sight of the intents. Published for this family: 93.98 for a
      bidirectional Jordan network, and 95.06 for the best, a hybrid. Mesnil et al.'s code has 1-of-N words alone and sigmoid
      units; these also read letter trigrams, use tanh, and keep the recipe's value swapping and punctuation.
    score: slot_f1
    flags: >-
      --crf false --intent_column none --adversarial_step 0 --num_train_epochs 15 --learning_rate 0.008
      --metric_for_best_model slot_f1
    columns:
      Window 1: --context_window 1
      Window 7: --context_window 7
    rows:
      Feed-forward: --cell feedforward
      Elman, one-way: --cell elman --bidirectional false
      Elman, bidirectional: --cell elman
      Jordan, one-way: --cell jordan --bidirectional false
      Jordan, bidirectional: --cell jordan
      LSTM, one-way: --cell lstm --bidirectional false
      LSTM, bidirectional: --cell lstm
      GRU, one-way: --cell gru --bidirectional false
      GRU, bidirectional: --cell gru
