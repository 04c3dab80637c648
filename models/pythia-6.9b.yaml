# Pythia 6.9B (EleutherAI).
# Shapes from the config.json of EleutherAI/pythia-6.9b.
model_type: gpt_neox
hidden_size: 4096
intermediate_size: 16384
num_hidden_layers: 32
num_attention_heads: 32
vocab_size: 50432
max_position_embeddings: 2048
rotary_pct: 0.25
