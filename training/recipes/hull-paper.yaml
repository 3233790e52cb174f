# hf-seq train hull --recipe training/recipes/hull-paper.yaml --output_dir runs/hull-paper
#
# The set-up of Vinyals et al. (2015), who do not state their number of epochs. It has been run for 150 steps only.
# For their baselines, add --architecture seq2seq or --architecture seq2seq_attention.
task: hull
architecture: lstm
hidden_size: 256
scaling: none
constrain_training: false
target_order: paper
vary: false
min_points: 50
max_points: 50
train_instances: 1000000
test_instances: 1000
optim: sgd
learning_rate: 1.0
lr_scheduler_type: constant
max_grad_norm: 2.0
per_device_train_batch_size: 128
num_train_epochs: 10
weight_averaging: 0
card:
  published:
    Pointer network (Vinyals et al. 2015): {accuracy@50: 0.726, area_coverage@50: 0.999}
    Seq2seq with attention (the same): {accuracy@50: 0.389, area_coverage@50: 0.997}
    Seq2seq (the same): {accuracy@50: 0.019}
