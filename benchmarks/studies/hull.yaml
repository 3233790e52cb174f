task: hull
recipe: training/recipes/hull.yaml
seeds: [1]
tables:
  - &networks
    title: The paper's networks at an equal budget
    description: >-
      Each network sees 128,000 instances of the one size, once, with hulls from their lowest index as in the paper, and
      is decoded greedily. The LSTMs have one layer of 256 and train under Muon. The paper, with a million instances, SGD
      and beam search, has 29.9 for seq2seq at n = 10; and at n = 50, 1.9, 38.9 with attention, and 72.6 for its pointer network.
    score: accuracy
    flags: --train_instances 128000 --num_train_epochs 1 --per_device_train_batch_size 128 --learning_rate 0.015 --vary false
    columns:
      n = 10: --min_points 10 --max_points 10 --test_sizes 10
      n = 50: --min_points 50 --max_points 50 --test_sizes 50
    rows:
      Seq2seq: --architecture seq2seq --target_order paper
      Seq2seq with attention: --architecture seq2seq_attention --target_order paper
      Pointer network: --architecture lstm --target_order paper
      Pointer network, hulls from the lower left: --architecture lstm
      This model's form, hulls from the lower left: --architecture attention
  - <<: *networks
    title: Their area coverage
    description: The same runs.
    score: area_coverage
