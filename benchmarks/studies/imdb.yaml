task: classify
recipe: training/recipes/imdb.yaml
seeds: [1]
tfidf_baseline: true
tables:
  - title: Forms and vectors
    description: These share a far smaller budget than the recipe's. The LSTM is as wide as the NSE.
    score: accuracy
    flags: --hidden_size 64 --num_train_epochs 1 --adversarial_step 0 --learning_rate 0.005 --eval_steps 0.999 --save_steps 0.999
    rows:
      NSE-LSTM: --form nse_lstm
      NSE-NSE: --form nse_nse
      LSTM-LSTM: --word_encoder lstm
      NSE-LSTM from scratch: --vectors "" --table_size 64 --freeze_word_embeddings false --min_count 5 --word_dropout 0.1
    columns:
      One epoch: ""
