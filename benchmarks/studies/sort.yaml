task: sort
recipe: training/recipes/sort.yaml
seeds: [1]
