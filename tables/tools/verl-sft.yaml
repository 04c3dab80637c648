# verl 0.4.1, trainer/config/sft_trainer.yaml, and 0.9.1's sft_trainer_engine.yaml.
name: verl
trainer: verl
extends: common
nested: true
signs: data.micro_batch_size_per_gpu model.partial_pretrain
aliases:
  {model.path: model.partial_pretrain, engine.ulysses_sequence_parallel_size: ulysses_sequence_parallel_size,
   engine.strategy: model.strategy}
defaults:
  {data.train_batch_size: 256, data.micro_batch_size_per_gpu: 4, data.max_length: 1024, model.strategy: fsdp2,
   model.enable_gradient_checkpointing: true}
assumes:
  {workload.precision: bf16-mixed, workload.attention: flash, strategy.init: rank0, strategy.reduce_dtype: fp32,
   workload.optimizer_impl: foreach, strategy.options.cp_comm_type: a2a}
reads:
  model.partial_pretrain: model
  data.train_batch_size: global_batch
  data.micro_batch_size_per_gpu: workload.micro_batch
  data.max_length: workload.seq_len
  model.lora_rank: workload.lora.rank
  model.target_modules: workload.lora.targets
  model.fsdp_config.model_dtype: strategy.load_dtype
  ulysses_sequence_parallel_size: strategy.cp
switches:
  model.enable_gradient_checkpointing: {workload.checkpointing: full}
  model.use_liger: {workload.kernels: fused}
  model.strategy=fsdp: {strategy.framework: fsdp1}
  model.strategy=fsdp2: {strategy.framework: fsdp2}
  model.fsdp_config.offload_params: {strategy.offload.params: cpu, strategy.offload.optimizer: cpu}
unmodelled: data.use_dynamic_bsz data.micro_batch_size
harmless: data.* trainer.* optim.* checkpoint.* hydra.* *use_remove_padding model.lora_alpha model.trust_remote_code
writes:
  workload.grad_accum: {}
  workload.checkpointing=full: {model.enable_gradient_checkpointing: true}
  workload.checkpointing=none: {model.enable_gradient_checkpointing: false}
  workload.kernels=fused: {model.use_liger: true}
