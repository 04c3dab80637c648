# ViT-B/16 for ImageNet (Google).
# Shapes from the config.json of google/vit-base-patch16-224.
model_type: vit
hidden_size: 768
intermediate_size: 3072
num_hidden_layers: 12
num_attention_heads: 12
image_size: 224
patch_size: 16
num_labels: 1000
