# How `compare` classes the kernels of a profiler trace. A kernel takes the first row of which its name, in lower case,
# holds one of the parts; otherwise it is `other`.
kinds:
  # Inductor names a kernel after operators that it does not run. Only its templates are matmuls.
  - {kind: matmul, parts: [triton_tem_]}
  - {kind: other, parts: [triton_poi_, triton_red_, triton_per_, triton_for_]}
  - {kind: communication, parts: [nccl, rccl, deep_ep]}
  - {kind: attention, parts: [flash, fmha, attn, attention, sdpa]}
  # FBGEMM's embedding lookups and permutations, despite the name.
  - {kind: other, parts: [fbgemm]}
  # With convolutions, and the changes of layout that cuDNN and MIOpen make for them.
  - kind: matmul
    parts: [gemm, gemv, matmul, cijk_, nvjet, xmma, cutlass, splitkreduce, scudnn, winograd, wgrad, dgrad, fprop, convolve,
            conv_, conv2d, nchwtonhwc, nhwctonchw, scalepackedtensor, batched_transpose, subtensorop]
