# Two machines with four GPUs each. Not yet run. On each, with RANK 0 or 1, and an --output_dir on shared storage:
#
# accelerate launch --config_file training/accelerate/machines.yaml --machine_rank RANK --main_process_ip FIRST_MACHINE -m hf_seq train TASK ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 8
gpu_ids: all
main_process_port: 29500
rdzv_backend: static
same_network: true
use_cpu: false
