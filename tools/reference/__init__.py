"""The parts of torch_reference.py, which measures real PyTorch code without a GPU."""
