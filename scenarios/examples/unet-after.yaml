# Checkpointing attacks the activations themselves.
version: 1
model: unet3d-90m
cluster: {gpu: A100-SXM-40GB, gpus_per_node: 4}
workload:
  input_shape: [1, 176, 208, 336]
  precision: bf16-mixed
  checkpointing: full
strategy:
  framework: fsdp1
  wrap: {min_params: 1e6}
