# hf-seq train tsp --recipe training/recipes/tsp.yaml --output_dir runs/tsp
task: tsp
min_points: 10
max_points: 80
train_instances: 250000
test_sizes: [20, 50, 100]
test_instances: 1000
num_hidden_layers: 6
num_train_epochs: 4
learning_rate: 0.005
weight_decay: 0.03
weight_averaging: 0.02
save_steps: 0.02
card:
  license: apache-2.0
  notes: >-
    Training tours come from the package's own local search, and are taught counter-clockwise from the lower left,
    not from the first city as in the paper. Settings were chosen on other generated instances than the test set.
  published:
    Pointer network (Vinyals et al. 2015, from its mean lengths): {gap@20: 0.013, gap@50: 0.07}
    Pointer network by policy gradient (Bello et al. 2016): {gap@20: 0.018, gap@50: 0.048, gap@100: 0.068}
    Attention model, 9 to 46 GPU hours (Kool et al. 2019): {gap@20: 0.0034, gap@50: 0.0176, gap@100: 0.0453}
