task: classify
recipe: training/recipes/yelp.yaml
seeds: [1]
tfidf_baseline: true
variants:
  NSE-NSE: --form nse_nse
  LSTM-LSTM of equal width: --word_encoder lstm
