# Phi-3 mini 4k (Microsoft).
# Shapes from the config.json of microsoft/Phi-3-mini-4k-instruct.
model_type: phi3
hidden_size: 3072
intermediate_size: 8192
num_hidden_layers: 32
num_attention_heads: 32
num_key_value_heads: 32
vocab_size: 32064
max_position_embeddings: 4096
sliding_window: 2047
