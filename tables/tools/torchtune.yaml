# torchtune 0.6, recipes/ and their configs, with the later names of the losses and parallel sizes.
name: torchtune
trainer: torchtune
extends: common
nested: true
signs: model._component_ checkpointer._component_ policy_model._component_
aliases: {fsdp.cpu_offload: fsdp_cpu_offload, context_parallel_dim: context_parallel_size}
assumes: {workload.precision: bf16, strategy.init: sharded, workload.optimizer_impl: foreach}
reads:
  batch_size: workload.micro_batch
  gradient_accumulation_steps: workload.grad_accum
  tokenizer.max_seq_len: workload.seq_len
  dataset.packed: workload.packing
  tensor_parallel_dim: strategy.tp
  context_parallel_size: strategy.cp
  model.lora_dropout: workload.lora.dropout
switches:
  dtype=bf16: {workload.precision: bf16}
  dtype=fp32: {workload.precision: fp32}
  enable_activation_checkpointing: {workload.checkpointing: full}
  enable_activation_offloading: {strategy.offload.activations: cpu}
  fsdp_cpu_offload: {strategy.offload.params: cpu, strategy.offload.optimizer: cpu}
  fsdp_reshard_after_forward=false: {strategy.sharding: grad_op}
  compile: {workload.kernels: compiled}
  compile.model: {workload.kernels: compiled}
  enable_fp8_training: {workload.precision: fp8-mixed}
  model.quantize_base: {workload.quantize: nf4}
  loss._component_=*chunked*: {workload.loss: chunked}
  loss._component_=*LinearCrossEntropyLoss: {workload.loss: chunked}
  loss._component_=*.CrossEntropyLoss: {}
  loss._component_=*DPOLoss: {workload.objective: dpo}
  loss._component_=*RSOLoss: {workload.objective: dpo}
  loss._component_=*SimPOLoss: {workload.objective: pairwise}
  optimizer._component_=*PagedAdamW8bit: {workload.optimizer: paged-adamw-8bit, workload.optimizer_impl: fused}
  optimizer._component_=*PagedAdamW*: {workload.optimizer: paged-adamw, workload.optimizer_impl: fused}
  optimizer._component_=*Adam*8bit: {workload.optimizer: adamw-8bit, workload.optimizer_impl: fused}
  optimizer._component_=torch.optim.Adam*: {}
  optimizer._component_=torch.optim.SGD: {workload.optimizer: sgd}
  optimizer.fused: {workload.optimizer_impl: fused}
  optimizer.foreach=false: {workload.optimizer_impl: loop}
models:
  {llama2_: Llama-2-, llama3_1_: Llama-3.1-, llama3_2_vision_11b: Llama-3.2-11B-Vision, llama3_2_: Llama-3.2-,
   llama3_3_: Llama-3.3-, llama3_: Llama-3-, llama4_scout_17b_16e: Llama-4-Scout-17B-16E, qwen2_5_: Qwen2.5-,
   qwen2_: Qwen2-, qwen3_moe_: Qwen3-, qwen3_: Qwen3-, gemma2_: gemma-2-, mistral_7b: Mistral-7B-v0.1,
   phi3_mini: Phi-3-mini-4k-instruct, phi4_14b: phi-4}
unmodelled: optimizer._component_
minor: custom_sharded_layers memory_efficient_fsdp_wrap low_cpu_ram loss.num_output_chunks compile.*
harmless: >
  *checkpointer.* metric_logger.* profiler.* dataloader.* collate_fn device=cuda clip_grad_norm max_steps_per_epoch
  optimizer.* loss.beta loss.label_smoothing model.lora_alpha model.image_size kd_ratio kd_loss.* batch_size_val
  run_val_every_n_steps fsdp_reshard_after_forward tensor_parallel_plan.* enable_async_checkpointing
  cudnn_deterministic_mode data_parallel_shard_dim data_parallel_replicate_dim=1
writes:
  workload.checkpointing=full: {enable_activation_checkpointing: true}
  workload.checkpointing=none: {enable_activation_checkpointing: false}
  workload.kernels=compiled: {compile: true}
  workload.optimizer_impl=fused: {optimizer.fused: true}
  workload.optimizer=adamw-8bit: {optimizer._component_: torchao.optim.AdamW8bit, optimizer.fused: null}
  workload.quantize=nf4: {model.quantize_base: true}
  strategy.offload.activations=cpu: {enable_activation_offloading: true}
  strategy.offload.activations=none: {enable_activation_offloading: false}
  fsdp2 strategy.sharding=full: {fsdp_reshard_after_forward: true}
  fsdp2 strategy.sharding=grad_op: {fsdp_reshard_after_forward: false}
  fsdp2 strategy.offload.params=cpu: {fsdp_cpu_offload: true}
  fsdp2 strategy.offload.params=none: {fsdp_cpu_offload: false}
