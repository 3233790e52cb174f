# hf-seq train sort --recipe training/recipes/sort.yaml --output_dir runs/sort
task: sort
test_sizes: [5, 10, 15, 100]
test_instances: 1000
card:
  license: apache-2.0
  notes: >-
    Unlike the paper's, one model serves all sizes, and its scorer sees each number relative to the one just chosen.
  published:
    Best of Vinyals, Bengio and Kudlur (2016): {accuracy@5: 0.94, accuracy@10: 0.57, accuracy@15: 0.1}
