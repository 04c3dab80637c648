# Mixtral 8x22B (Mistral AI).
# Shapes from the config.json of mistralai/Mixtral-8x22B-Instruct-v0.1.
model_type: mixtral
hidden_size: 6144
intermediate_size: 16384
num_hidden_layers: 56
num_attention_heads: 48
num_key_value_heads: 8
vocab_size: 32768
max_position_embeddings: 65536
num_local_experts: 8
num_experts_per_tok: 2
