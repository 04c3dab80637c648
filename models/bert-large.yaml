# BERT large, uncased (Google).
# Shapes from the config.json of google-bert/bert-large-uncased.
model_type: bert
hidden_size: 1024
intermediate_size: 4096
num_hidden_layers: 24
num_attention_heads: 16
vocab_size: 30522
max_position_embeddings: 512
