# Llama 2 70B (Meta).
# Shapes from the config.json of meta-llama/Llama-2-70b-hf.
model_type: llama
hidden_size: 8192
intermediate_size: 28672
num_hidden_layers: 80
num_attention_heads: 64
num_key_value_heads: 8
vocab_size: 32000
max_position_embeddings: 4096
