task: classify
recipe: training/recipes/sst5.yaml
seeds: [1, 2, 3]
tfidf_baseline: true
