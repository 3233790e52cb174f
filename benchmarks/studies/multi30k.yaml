task: translate
recipe: training/recipes/multi30k.yaml
seeds: [1]
