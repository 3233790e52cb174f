task: delaunay
recipe: training/recipes/delaunay.yaml
seeds: [1]
