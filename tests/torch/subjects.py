"""Models from outside transformers, as `shardsim trace subjects.py:NAME` takes them."""

import torch
import torch.nn.functional as F
from torch import nn


class Supervised(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images, labels):
        return F.cross_entropy(self.network(images), labels)


def convnext():
    import timm

    inputs = torch.empty(2, 3, 224, 224), torch.zeros(2, dtype=torch.long)
    return Supervised(timm.create_model("convnext_tiny")), inputs


def swin_unetr():
    # MONAI 1.6 imports this part of TorchScript, which PyTorch 2.16 lacks, for another network.
    torch.jit.interface = lambda interface: interface
    from monai.networks.nets import SwinUNETR

    inputs = torch.empty(1, 1, 96, 96, 96), torch.zeros(1, 96, 96, 96, dtype=torch.long)
    return Supervised(SwinUNETR(in_channels=1, out_channels=14, feature_size=48)), inputs


def small_encoder():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.1, batch_first=True)
    blocks = nn.TransformerEncoder(layer, 3, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(1000, 256), blocks, nn.Linear(256, 10))
    return model, torch.zeros(2, 64, dtype=torch.long)
