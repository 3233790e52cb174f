# All the GPUs of one machine. Not yet run. Add --num_processes for another number of them.
#
# accelerate launch --config_file training/accelerate/gpus.yaml -m hf_seq train TASK ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4
gpu_ids: all
use_cpu: false
