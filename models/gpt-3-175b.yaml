# GPT-3 175B (OpenAI), as GPT-2 layers with dense attention throughout.
# Shapes from Brown et al. 2020, Language Models are Few-Shot Learners, table 2.1.
model_type: gpt2
n_embd: 12288
n_layer: 96
n_head: 96
n_positions: 2048
vocab_size: 50257
