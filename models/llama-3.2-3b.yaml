# Llama 3.2 3B (Meta).
# Shapes from the config.json of meta-llama/Llama-3.2-3B.
model_type: llama
hidden_size: 3072
intermediate_size: 8192
num_hidden_layers: 28
num_attention_heads: 24
num_key_value_heads: 8
vocab_size: 128256
max_position_embeddings: 131072
tie_word_embeddings: true
