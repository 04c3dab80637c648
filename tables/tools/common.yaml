# What holds for every tool.
harmless: >
  *_dir *_path *_paths *_file *_files *_folder *_url *_token *_key *_id *_revision *seed *_port *_host *_timeout
  *_workers *_num_proc *_interval *_every_n_steps *_epochs *_coef *_coeff *_weight *_weights *_lr *_lr_* lr lr_*
  *learning_rate *weight_decay* *warmup* adam_beta* adam_eps* log_* logging_* logger* report_to run_name project*
  wandb* use_wandb tensorboard* use_tensorboard swanlab* use_swanlab mlflow* use_mlflow comet* use_comet trackio*
  use_trackio hub_* push_* save* resume* dataset* data_name data_root data_split data_impl data_cache* *template* tokenizer* trust_remote_code shuffle* *shuffle
  epochs max_steps max_samples temperature top_p top_k min_p repetition_penalty *special_tokens local_rank
writes:
  allocator.expandable_segments=true: {$PYTORCH_CUDA_ALLOC_CONF: "expandable_segments:True"}
  allocator.pinned_max_round_threshold_mb: {$PYTORCH_CUDA_ALLOC_CONF: "pinned_max_round_threshold_mb:{}"}
  cluster.threads_per_rank: {$OMP_NUM_THREADS: "{}"}
