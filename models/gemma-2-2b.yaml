# Gemma 2 2B (Google).
# Shapes from the config.json of google/gemma-2-2b.
model_type: gemma2
hidden_size: 2304
intermediate_size: 9216
num_hidden_layers: 26
num_attention_heads: 8
num_key_value_heads: 4
vocab_size: 256000
max_position_embeddings: 8192
head_dim: 256
sliding_window: 4096
attn_logit_softcapping: 50.0
final_logit_softcapping: 30.0
