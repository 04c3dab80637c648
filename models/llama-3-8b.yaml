# Llama 3 8B (Meta).
# Shapes from the config.json of meta-llama/Meta-Llama-3-8B.
model_type: llama
hidden_size: 4096
intermediate_size: 14336
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 8192
