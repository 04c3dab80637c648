# OPT 1.3B (Meta).
# Shapes from the config.json of facebook/opt-1.3b.
model_type: opt
hidden_size: 2048
ffn_dim: 8192
num_hidden_layers: 24
num_attention_heads: 32
vocab_size: 50272
max_position_embeddings: 2048
