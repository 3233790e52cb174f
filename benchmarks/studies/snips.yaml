task: slots
recipe: training/recipes/snips.yaml
seeds: [1, 2, 3]
