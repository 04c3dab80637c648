# GPT-2 XL 1.5B (OpenAI).
# Shapes from the config.json of openai-community/gpt2-xl.
model_type: gpt2
n_embd: 1600
n_layer: 48
n_head: 25
n_positions: 1024
vocab_size: 50257
