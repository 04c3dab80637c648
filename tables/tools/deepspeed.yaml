# How advice is written in DeepSpeed's JSON file. sim/import/recipes/deepspeed.cpp reads that file.
name: DeepSpeed
# A new file starts as this. Trainer fills in each "auto".
new_file:
  train_batch_size: auto
  train_micro_batch_size_per_gpu: auto
  gradient_accumulation_steps: auto
  gradient_clipping: auto
  bf16: {enabled: auto}
  fp16: {enabled: auto}
  zero_optimization:
    stage: 2
    reduce_bucket_size: auto
    stage3_prefetch_bucket_size: auto
    stage3_param_persistence_threshold: auto
    stage3_gather_16bit_weights_on_model_save: true
writes:
  workload.micro_batch: {train_micro_batch_size_per_gpu: "{}"}
  workload.grad_accum: {gradient_accumulation_steps: "{}"}
  strategy.zero_stage: {zero_optimization.stage: "{}"}
  strategy.offload.optimizer=none: {zero_optimization.offload_optimizer: null, zero_optimization.cpu_offload: null}
  strategy.offload.optimizer=cpu: {zero_optimization.offload_optimizer.device: cpu}
  strategy.offload.optimizer=nvme:
    {zero_optimization.offload_optimizer.device: nvme, zero_optimization.offload_optimizer.nvme_path: /local_nvme}
  strategy.offload.params=none: {zero_optimization.offload_param: null}
  strategy.offload.params=cpu: {zero_optimization.offload_param.device: cpu}
  strategy.offload.params=nvme:
    {zero_optimization.offload_param.device: nvme, zero_optimization.offload_param.nvme_path: /local_nvme}
  strategy.options.pin_memory: {zero_optimization.offload_optimizer.pin_memory: "{}"}
  strategy.options.pipeline_read: {zero_optimization.offload_optimizer.pipeline_read: "{}"}
  strategy.options.pipeline_write: {zero_optimization.offload_optimizer.pipeline_write: "{}"}
  strategy.options.overlap_comm: {zero_optimization.overlap_comm: "{}"}
  strategy.options.memory_efficient_linear: {zero_optimization.memory_efficient_linear: "{}"}
  strategy.options.round_robin_gradients: {zero_optimization.round_robin_gradients: "{}"}
  strategy.options.reduce_bucket_size: {zero_optimization.reduce_bucket_size: "{}"}
  strategy.options.sub_group_size: {zero_optimization.sub_group_size: "{}"}
  strategy.options.stage3_max_reuse_distance: {zero_optimization.stage3_max_reuse_distance: "{}"}
  strategy.options.stage3_max_live_parameters: {zero_optimization.stage3_max_live_parameters: "{}"}
  strategy.options.stage3_prefetch_bucket_size: {zero_optimization.stage3_prefetch_bucket_size: "{}"}
  strategy.options.zero_hpz_partition_size: {zero_optimization.zero_hpz_partition_size: "{}"}
