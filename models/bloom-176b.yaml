# BLOOM 176B (BigScience).
# Shapes from the config.json of bigscience/bloom.
model_type: bloom
hidden_size: 14336
n_layer: 70
n_head: 112
vocab_size: 250880
