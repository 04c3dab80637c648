# Gemma 2 9B (Google).
# Shapes from the config.json of google/gemma-2-9b.
model_type: gemma2
hidden_size: 3584
intermediate_size: 14336
num_hidden_layers: 42
num_attention_heads: 16
num_key_value_heads: 8
vocab_size: 256000
max_position_embeddings: 8192
head_dim: 256
sliding_window: 4096
attn_logit_softcapping: 50.0
final_logit_softcapping: 30.0
