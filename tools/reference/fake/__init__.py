"""Measures real model code on fake tensors, which also counts FLOPs."""
