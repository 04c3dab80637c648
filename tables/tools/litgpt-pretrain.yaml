# litgpt 0.5.13, pretrain.py.
name: litgpt
extends: litgpt
signs: model_name+train model_config+train tokenizer_dir+train
defaults: {devices: auto, train.micro_batch_size: 4, train.global_batch_size: 512}
assumes: {workload.kernels: compiled, workload.optimizer_impl: fused}
reads: {model_name: model}
