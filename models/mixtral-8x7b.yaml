# Mixtral 8x7B (Mistral AI).
# Shapes from the config.json of mistralai/Mixtral-8x7B-v0.1.
model_type: mixtral
hidden_size: 4096
intermediate_size: 14336
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 8
vocab_size: 32000
max_position_embeddings: 32768
num_local_experts: 8
num_experts_per_tok: 2
