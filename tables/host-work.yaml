# What the host does around the kernels, in function calls: Python's, and those from Python into C.
#
# `tools/reference/measure.py --calls` counted the frameworks' calls in one steady step of Llama with
# 4 and 8 layers, with and without biases (torch 2.16, DeepSpeed 0.20.3). The differences give the
# calls for each layer and each parameter, which are spread evenly here over the hooks that make them.
fsdp1_hook: 90        # Before or after a unit's forward or backward.
fsdp1_parameter: 2    # A parameter's view of the flat parameter, in each hook.
fsdp2_hook: 77
fsdp2_parameter: 21
zero_gradient: 81     # A gradient's hook, and again when stage 3 partitions it.
zero3_hook: 75        # fetch_sub_module or release_sub_module.
zero3_gather: 36      # all_gather_coalesced, apart from its parameters.
zero3_parameter: 116  # To gather a parameter, again to wait for it, and again to release it.

# These are estimates: they depend on the user's script, or on Megatron, which needs a GPU.
micro_batch: 625      # The loop fetches a batch and enters the model.
step: 1250            # It logs, and steps the learning rate.
optimizer_tensor: 5   # Collecting one tensor's gradient, state and step count.
megatron_gradient: 5  # The backward post-hook.

# The calls that take as long as one small operation, whose time is the fitted constant `host_op_us`.
calls_per_operation: 2.5

# A process that has imported torch, Trainer, peft and DeepSpeed, by tools/reference/host_memory.py.
# CUDA and data-loader workers add to it, by amounts that have not been measured.
process: 453 MiB    # Private to each process.
libraries: 245 MiB  # File-backed, and so shared by the processes of a node.
