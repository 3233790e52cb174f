task: tsp
recipe: training/recipes/tsp.yaml
seeds: [1]
