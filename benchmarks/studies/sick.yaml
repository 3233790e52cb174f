task: classify
recipe: training/recipes/sick.yaml
seeds: [1, 2, 3]
tfidf_baseline: true
