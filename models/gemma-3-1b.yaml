# Gemma 3 1B (Google).
# Shapes from the config.json of google/gemma-3-1b-it.
model_type: gemma3_text
hidden_size: 1152
intermediate_size: 6912
num_hidden_layers: 26
num_attention_heads: 4
num_key_value_heads: 1
vocab_size: 262144
max_position_embeddings: 32768
head_dim: 256
sliding_window: 512
