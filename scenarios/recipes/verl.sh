python3 -m verl.trainer.main_ppo \
    algorithm.adv_estimator=grpo \
    actor_rollout_ref.model.path=Qwen/Qwen2.5-0.5B-Instruct \
    data.max_prompt_length=256 \
    data.max_response_length=768 \
    actor_rollout_ref.actor.ppo_mini_batch_size=32 \
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=32 \
    +actor_rollout_ref.rollout.n=4 \
    trainer.n_gpus_per_node=2 $@
