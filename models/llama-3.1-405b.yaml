# Llama 3.1 405B (Meta).
# Shapes from the config.json of meta-llama/Llama-3.1-405B.
model_type: llama
hidden_size: 16384
intermediate_size: 53248
num_hidden_layers: 126
num_attention_heads: 128
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 131072
