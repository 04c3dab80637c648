"""Runs real DDP, FSDP and DeepSpeed on a device that counts bytes and computes nothing."""
