# Falcon 7B (TII).
# Shapes from the config.json of tiiuae/falcon-7b.
model_type: falcon
hidden_size: 4544
num_hidden_layers: 32
num_attention_heads: 71
vocab_size: 65024
multi_query: true
parallel_attn: true
