# The Python and C++ that a framework runs around its kernels, in units of one eager operator's
# dispatch. The time of one unit is the fitted constant `host_op_us`.
#
# The counts are estimates from the length of each code path, set beside launch-bound runs in
# scenarios/cases/measured.
micro_batch: 250      # The loop fetches a batch and enters the model.
step: 500             # It logs, and steps the learning rate.
optimizer_tensor: 2   # Collecting one tensor's gradient, state and step count.
fsdp1_hook: 35        # Before or after a unit's forward or backward.
fsdp1_parameter: 1    # A parameter's view of the flat parameter, in each hook.
fsdp2_hook: 10
fsdp2_parameter: 3
zero_gradient: 40     # A gradient's hook, and again when stage 3 partitions it.
zero3_hook: 40        # fetch_sub_module or release_sub_module.
zero3_gather: 80      # all_gather_coalesced, apart from its parameters.
zero3_parameter: 40   # To gather a parameter, again to wait for it, and again to release it.
megatron_gradient: 2  # The backward post-hook.

# The memory of a process that has imported torch, Trainer, peft and DeepSpeed, from /proc. CUDA and
# data-loader workers add to it, by amounts that have not been measured.
process: 512 MiB    # Private to each process.
libraries: 360 MiB  # File-backed, and so shared by the processes of a node.
