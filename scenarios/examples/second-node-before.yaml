# Each rank moves the whole model to its GPU before wrapping, so more nodes cannot help.
version: 1
model: {model_type: gpt2, n_embd: 2560, n_layer: 49, n_head: 32}  # 4B; 43 layers make 3.5B
cluster:
  gpu: T4-16GB
  gpus_per_node: 8
  intra_node: pcie
  network: {kind: ethernet, gbps_per_node: 10}
workload:
  seq_len: 256
  precision: fp32
  attention: eager
  checkpointing: full
strategy:
  framework: fsdp1
  offload: {params: cpu, optimizer: cpu}
  init: device
  options: {backward_prefetch: none}
