# LLaMA-Factory 0.9.5 with USE_V1=1: v1/config/, and v1/plugins/ for the sections' own keys.
name: LLaMA-Factory v1
trainer: llamafactory
extends: common
nested: true
signs: dist_config kernel_config peft_config model_class enable_activation_checkpointing+cutoff_len
defaults: {micro_batch_size: 1, cutoff_len: 2048, bf16: true, enable_activation_checkpointing: true}
assumes: {workload.precision: fp32, strategy.init: full}
reads:
  model: model
  micro_batch_size: workload.micro_batch
  global_batch_size: global_batch
  cutoff_len: workload.seq_len
  dist_config.cp_size: strategy.cp
  dist_config.pin_memory: strategy.options.pin_memory
  dist_config.config_file: deepspeed
  peft_config.r: workload.lora.rank
  peft_config.lora_dropout: workload.lora.dropout
  peft_config.target_modules: workload.lora.targets
  peft_config.modules_to_save: workload.lora.modules_to_save
  peft_config.freeze_trainable_layers: workload.trainable.last_layers
switches:
  bf16: {workload.precision: bf16-mixed}
  enable_activation_checkpointing: {workload.checkpointing: full}
  dist_config.name=fsdp2: {strategy.framework: fsdp2}
  dist_config.name=deepspeed: {}
  dist_config.reshard_after_forward=false: {strategy.sharding: grad_op}
  dist_config.offload_params: {strategy.offload.params: cpu, strategy.offload.optimizer: cpu}
  peft_config.name=lora: {workload.lora.rank: 8, workload.lora.targets: all-linear}
  peft_config.name=freeze: {workload.trainable.last_layers: 2}
  quant_config.quantization_bit=4: {workload.quantize: nf4}
  quant_config.quantization_bit=8: {workload.quantize: int8}
  init_config.name=init_on_meta: {strategy.init: sharded}
  init_config.name=init_on_rank0: {strategy.init: rank0}
  flash_attn=fa*: {workload.attention: flash}
  flash_attn=disabled: {workload.attention: eager}
minor: kernel_config.* batching_strategy
harmless: >
  train_dataset eval_dataset model_class=llm sample_backend max_new_tokens max_grad_norm full_determinism flash_attn
  dist_config.reshard_after_forward peft_config.lora_alpha peft_config.use_rslora peft_config.export_* quant_config.name
  init_config.name batching_strategy=normal
writes:
  workload.checkpointing=full: {enable_activation_checkpointing: true}
  workload.checkpointing=none: {enable_activation_checkpointing: false}
  workload.grad_accum: {global_batch_size: "{global_batch}"}
  fsdp2 strategy.framework: {dist_config.name: fsdp2}
  fsdp2 strategy.offload.params=cpu: {dist_config.offload_params: true}
