task: translate
recipe: training/recipes/iwslt14.yaml
seeds: [1]
tables:
  - title: The three forms
    description: Each has the same width and the same budget, which is far short of convergence. The test set here is tst2014.
    score: bleu_short
    flags: --num_train_epochs 1 --per_device_train_batch_size 64 --dropout 0.05 --eval_steps 0.999 --validation data/iwslt14_de_en/tst2013 --test data/iwslt14_de_en/tst2014
    rows:
      LSTM-LSTM: --form lstm_lstm
      NSE-LSTM: --form nse_lstm
      NSE-NSE: --form nse_nse
    columns:
      One epoch: ""
