# hf-seq train delaunay --recipe training/recipes/delaunay.yaml --output_dir runs/delaunay
task: delaunay
min_points: 4
train_instances: 100000
test_sizes: [5, 10, 50, 100]
test_instances: 1000
num_train_epochs: 4
weight_averaging: 0.02
card:
  license: apache-2.0
  notes: >-
    Unlike the paper's, one model serves all sizes, training instances are turned and mirrored, 30% are strips or
    clusters, and triangles are taught in a sweep from the left. The scorer is told how the triangles so far hold each candidate. Settings were
    chosen on other generated instances than the test set, which is uniform in the unit square.
  published:
    Pointer network, trained at each size (Vinyals et al. 2015):
      {triangle_coverage@5: 0.93, triangle_coverage@10: 0.813, triangle_coverage@50: 0.528,
       accuracy@5: 0.807, accuracy@10: 0.226, accuracy@50: 0}
