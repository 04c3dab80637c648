# Llama 2 13B (Meta).
# Shapes from the config.json of meta-llama/Llama-2-13b-hf.
model_type: llama
hidden_size: 5120
intermediate_size: 13824
num_hidden_layers: 40
num_attention_heads: 40
num_key_value_heads: 40
vocab_size: 32000
max_position_embeddings: 4096
