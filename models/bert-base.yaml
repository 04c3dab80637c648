# BERT base, uncased (Google).
# Shapes from the config.json of google-bert/bert-base-uncased.
model_type: bert
hidden_size: 768
intermediate_size: 3072
num_hidden_layers: 12
num_attention_heads: 12
vocab_size: 30522
max_position_embeddings: 512
