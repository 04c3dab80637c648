# T5 v1.1 XXL (Google).
# Shapes from the config.json of google/t5-v1_1-xxl.
model_type: t5
d_model: 4096
d_ff: 10240
d_kv: 64
num_layers: 24
num_heads: 64
vocab_size: 32128
feed_forward_proj: gated-gelu
tie_word_embeddings: false
