# Llama 2 7B (Meta).
# Shapes from the config.json of meta-llama/Llama-2-7b-hf.
model_type: llama
hidden_size: 4096
intermediate_size: 11008
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 32
vocab_size: 32000
max_position_embeddings: 4096
