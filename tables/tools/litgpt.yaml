# litgpt 0.5.13: args.py, pretrain.py, and finetune/full.py and lora.py.
name: litgpt
trainer: litgpt
extends: common
nested: true
signs: train.micro_batch_size+train.global_batch_size checkpoint_dir+train lora_query logger_name+train
defaults:
  {precision: bf16-mixed, devices: 1, train.micro_batch_size: 1, train.global_batch_size: 16, lora_r: 8,
   lora_dropout: 0.05, lora_query: true, lora_value: true}
assumes: {workload.loss: chunked, strategy.init: sharded, workload.optimizer_impl: foreach}
reads:
  checkpoint_dir: model
  precision: workload.precision
  train.micro_batch_size: workload.micro_batch
  train.global_batch_size: global_batch
  train.max_seq_length: workload.seq_len
switches:
  quantize=bnb.?[fp]4*: {workload.quantize: nf4, workload.optimizer: paged-adamw, workload.optimizer_impl: fused}
  quantize=bnb.int8*: {workload.quantize: int8, workload.optimizer: paged-adamw, workload.optimizer_impl: fused}
  optimizer=*AdamW: {}
  optimizer.class_path=torch.optim.Adam*: {}
  optimizer.class_path=torch.optim.SGD: {workload.optimizer: sgd}
  optimizer.init_args.fused: {workload.optimizer_impl: fused}
unmodelled: train.tie_embeddings optimizer.class_path
harmless: >
  data data.* eval.* log.* train.max_tokens train.max_steps train.max_time train.max_norm train.epochs
  optimizer.init_args.* lora_* initial_checkpoint_dir
writes:
  workload.grad_accum: {}
  workload.precision=bf16: {precision: bf16-true}
  workload.precision=bf16-mixed: {precision: bf16-mixed}
  workload.quantize=nf4: {quantize: bnb.nf4}
  workload.optimizer_impl=fused: {optimizer.class_path: torch.optim.AdamW, optimizer.init_args.fused: true}
