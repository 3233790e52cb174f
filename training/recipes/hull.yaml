# hf-seq train hull --recipe training/recipes/hull.yaml --output_dir runs/hull
task: hull
train_instances: 200000
test_sizes: [5, 10, 50, 100, 200, 500]
test_instances: 1000
num_train_epochs: 5
weight_averaging: 0.02
card:
  license: apache-2.0
  notes: >-
    Unlike the paper's, training instances are turned, mirrored and squeezed, and a hull is taught from its lower left
    corner. Settings were chosen on other generated instances than the test set, with up to 500 points.
  published:
    Pointer network, trained on 5 to 50 points (Vinyals et al. 2015):
      {accuracy@5: 0.92, accuracy@10: 0.87, accuracy@50: 0.696, accuracy@100: 0.503, accuracy@200: 0.221,
       accuracy@500: 0.013, area_coverage@5: 0.996, area_coverage@10: 0.998, area_coverage@50: 0.999,
       area_coverage@100: 0.999, area_coverage@200: 0.999, area_coverage@500: 0.992}
