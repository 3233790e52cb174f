task: classify
recipe: training/recipes/wikiqa.yaml
seeds: [1, 2, 3]
tfidf_baseline: true
