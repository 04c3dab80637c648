# torchtitan 0.0.2 to 0.2.0, config/job_config.py. Later releases keep their configs in Python.
name: torchtitan
trainer: torchtitan
extends: common
nested: true
signs: >
  job.config_file model.flavor training.local_batch_size training.seq_len activation_checkpoint.mode
  parallelism.tensor_parallel_degree
aliases:
  training.batch_size: training.local_batch_size
  training.compile: compile.enable
  training.tensor_parallel_degree: parallelism.tensor_parallel_degree
  training.data_parallel_replicate_degree: parallelism.data_parallel_replicate_degree
  training.data_parallel_shard_degree: parallelism.data_parallel_shard_degree
  training.fsdp_reshard_after_forward: parallelism.fsdp_reshard_after_forward
  experimental.pipeline_parallel_degree: parallelism.pipeline_parallel_degree
  experimental.pipeline_parallel_schedule: parallelism.pipeline_parallel_schedule
  experimental.context_parallel_degree: parallelism.context_parallel_degree
  experimental.enable_async_tensor_parallel: parallelism.enable_async_tensor_parallel
defaults:
  {training.local_batch_size: 8, training.seq_len: 2048, training.mixed_precision_reduce: float32,
   activation_checkpoint.mode: selective, activation_checkpoint.selective_ac_option: 2, optimizer.implementation: fused,
   parallelism.pipeline_parallel_microbatch_size: 1, parallelism.context_parallel_rotate_method: allgather}
assumes:
  {strategy.framework: fsdp2, strategy.init: sharded, workload.precision: bf16-mixed, allocator.expandable_segments: true}
reads:
  training.local_batch_size: workload.micro_batch
  training.global_batch_size: global_batch
  training.seq_len: workload.seq_len
  training.mixed_precision_reduce: strategy.reduce_dtype
  parallelism.tensor_parallel_degree: strategy.tp
  parallelism.pipeline_parallel_degree: strategy.pp
  parallelism.context_parallel_degree: strategy.cp
  parallelism.expert_parallel_degree: strategy.ep
  parallelism.enable_async_tensor_parallel: strategy.options.tp_comm_overlap
switches:
  training.mixed_precision_param=float32: {workload.precision: fp32}
  training.dtype=bfloat16: {workload.precision: bf16}
  model.converters=*float8*: {workload.precision: fp8-mixed}
  float8.enable_float8_linear: {workload.precision: fp8-mixed}
  compile.enable: {workload.kernels: compiled}
  training.enable_cpu_offload: {strategy.offload.params: cpu, strategy.offload.optimizer: cpu}
  parallelism.fsdp_reshard_after_forward=never: {strategy.sharding: grad_op}
  parallelism.context_parallel_rotate_method=allgather: {strategy.options.cp_comm_type: all_gather}
  parallelism.context_parallel_rotate_method=alltoall: {strategy.options.cp_comm_type: p2p}
  parallelism.pipeline_parallel_schedule=GPipe: {strategy.pipeline_schedule: gpipe}
  parallelism.pipeline_parallel_schedule=1F1B: {}
  parallelism.pipeline_parallel_schedule=Interleaved1F1B: {strategy.pipeline_schedule: interleaved, strategy.virtual_stages: 2}
  optimizer.implementation=fused: {workload.optimizer_impl: fused}
  optimizer.implementation=foreach: {workload.optimizer_impl: foreach}
  optimizer.implementation=for_loop: {workload.optimizer_impl: loop}
  optimizer.fused=false: {workload.optimizer_impl: foreach}
  activation_checkpoint.mode=full: {workload.checkpointing: full}
models:
  {llama2_: Llama-2-, llama3_: Llama-3.1-, qwen3_: Qwen3-, llama4_17bx16e: Llama-4-Scout-17B-16E,
   llama4_17bx128e: Llama-4-Maverick-17B-128E, deepseek_v3_671b: DeepSeek-V3, gpt_oss_: gpt-oss-}
minor: >
  validation.enable* parallelism.pipeline_parallel_*_layers parallelism.enable_compiled_autograd *float8.enable_fsdp*
  training.deterministic activation_checkpoint.early_stop activation_checkpoint.per_op_*
harmless: >
  job.* profiling.* metrics.* checkpoint.* comm.* debug.* fault_tolerance.* memory_estimation.* validation.* quantize.*
  float8.* compile.* optimizer.name=adam* optimizer.lr optimizer.beta* optimizer.eps optimizer.fused training.steps
  training.max_norm training.dataset* training.gc_* training.dtype=float32 training.mixed_precision_param=bfloat16
  model.norm_type model.print_after_conversion parallelism.fsdp_reshard_after_forward
  parallelism.expert_tensor_parallel_degree=1
writes:
  workload.grad_accum: {training.global_batch_size: "{global_batch}"}
  workload.checkpointing=full: {activation_checkpoint.mode: full}
  workload.checkpointing=none: {activation_checkpoint.mode: none}
  workload.checkpointing=selective: {activation_checkpoint.mode: selective, activation_checkpoint.selective_ac_option: op}
  workload.checkpointing=*every*2*: {activation_checkpoint.mode: selective, activation_checkpoint.selective_ac_option: "2"}
  workload.kernels=compiled: {compile.enable: true}
  workload.precision=bf16: {training.dtype: bfloat16}
  workload.optimizer_impl=fused: {optimizer.implementation: fused}
  strategy.sharding=full: {parallelism.fsdp_reshard_after_forward: default}
  strategy.sharding=grad_op: {parallelism.fsdp_reshard_after_forward: never}
  strategy.offload.params=cpu: {training.enable_cpu_offload: true}
  strategy.offload.params=none: {training.enable_cpu_offload: false}
