task: classify
recipe: training/recipes/imdb-rating.yaml
seeds: [1]
tfidf_baseline: true
