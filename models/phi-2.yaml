# Phi-2 (Microsoft).
# Shapes from the config.json of microsoft/phi-2.
model_type: phi
hidden_size: 2560
intermediate_size: 10240
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 32
vocab_size: 51200
max_position_embeddings: 2048
partial_rotary_factor: 0.4
resid_pdrop: 0.1
