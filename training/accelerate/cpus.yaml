# Two processes on a machine without a GPU.
#
# accelerate launch --config_file training/accelerate/cpus.yaml -m hf_seq train TASK ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU  # With MULTI_CPU, or with --cpu, Accelerate would start only one process.
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
use_cpu: false
