# Every constant of the cost model, with its meaning and where its value comes from. docs/costs.md
# has the equations. "Fitted" values start here and are replaced by kernels.yaml, collectives.yaml
# and runs.yaml. A GPU file or a topology file overrides any of them under `constants`.
#
# An efficiency is a share of a data-sheet peak. A ratio is relative to the constant named.
#
# Sources:
#   [small]  https://github.com/te42kyfo/gpu-benches/tree/1c36d509ee71/gpu-small-kernels
#   [launch] https://github.com/meta-pytorch/tritonbench/pull/1017
#   [eager]  https://github.com/pytorch/pytorch/issues/41383
#   [copies] https://github.com/pc2/GPUInspector.jl/tree/b0bea3a60675/docs/src/devices
#   [adam]   Ren et al., ZeRO-Offload (2021), tables 2 and 4
#   [core]   DeepSpeedCPUAdam on one thread: derived from deepspeed-pinned-offload in scenarios/cases/measured,
#            and timed by us on 1e8 elements of 28 B (DeepSpeed 0.16.9, AVX2, 2.45 GHz)
#   [nccl]   NCCL 2.30.7, src/graph/tuning.cc and src/transport
#   [traces] profiler traces from pytorch/kineto, facebookresearch/HolisticTraceAnalysis and AMD-AGI/TraceLens
#   [context] https://github.com/huggingface/transformers/blob/0ad5fe67b294/docs/source/performance.mdx
#   [blas]   PyTorch, aten/src/ATen/cuda/CublasHandlePool.cpp
version: 1
all:
  # Kernels
  kernel_us: 2.0                       # the least that a kernel holds its stream: 1.3 to 2.7 [small]
  matmul_us: 3.0                       # a matmul's fixed time beyond that; fitted
  matmul_efficiency: 0.85              # tensor cores, on the best shapes; fitted
  fp32_matmul_efficiency: 0.85         # without tensor cores; fitted
  fp8_matmul_ratio: 0.85               # of matmul_efficiency; fitted
  matmul_ramp: 64                      # a tile's prologue and epilogue, as extra depth k; fitted
  medium_tile_ratio: 0.9               # 128 x 128 tiles against 128 x 256; fitted
  small_tile_ratio: 0.6                # 64 x 64 tiles likewise; fitted
  wave_quantization: 0.6               # the share of a last wave's idle SMs that is lost; fitted
  matmul_memory_efficiency: 0.85       # of memory bandwidth, in matmuls and attention; fitted
  unaligned_ratio: 0.5                 # rows not of 16 bytes, which take slower kernels; assumed
  convolution_ratio: 0.7               # against a matmul of the same shape; assumed
  fp32_convolution_ratio: 1.08         # without tensor cores, where cuDNN uses Winograd: ResNet-50 on V100 [traces]
  attention_us: 6.0                    # fused attention's fixed time beyond kernel_us; fitted
  attention_efficiency: 0.75           # FlashAttention-2 forward, before the two terms below; fitted
  attention_ramp: 128                  # a block's prologue and masked diagonal, as extra keys; fitted
  softmax_depth: 16                    # the softmax, as extra head size; fitted
  attention_backward_ratio: 0.9        # of attention_efficiency; fitted
  tuned_attention_ratio: 1.0           # cuDNN and FlashAttention-3 against FlashAttention-2; fitted
  tuned_attention_backward_ratio: 1.0  # likewise; fitted
  first_flash_ratio: 0.5               # FlashAttention-1 against 2; fitted
  pointwise_efficiency: 0.87           # of memory bandwidth, in contiguous kernels: 0.83 to 0.92 [traces]
  strided_efficiency: 0.55             # through broadcasts, transposes and gathers; fitted
  strided_sm_gb_s: 13                  # the most that one SM moves in those: an H100 at 16 to 64 MB [traces]
  reduction_efficiency: 0.6            # norms, softmax and sums; fitted
  extension_efficiency: 0.75           # any of those three, written and fused by hand; fitted
  optimizer_efficiency: 0.75           # multi-tensor kernels; assumed
  cache_mib: 6                         # the L2 cache, from the makers' architecture papers
  cache_speedup: 3                     # its bandwidth against device memory's; assumed
  sustained_clock: 0.9                 # a long job's matmul rate against a benchmark's; fitted
  sustained_fp8_ratio: 1.0             # FP8's against that; fitted
  power_ratio: 1.0                     # a variant's clock against its base's, from its power limit
  gpu_spread: 0.002                    # the standard deviation of speed between GPUs at full clock [traces]
  throttled_spread: 0.02               # the same for tensor cores at the power limit; fitted
  power_limit_w: 0                     # the board's; 0 where it is not known
  throttled_tflops_per_w: 0            # 16-bit peak over limit, of the GPU that sustained_clock describes

  # The host thread
  python_launch_us: 17        # an eager operator, its Python included: 5 to 7 for a bare one [eager]
  autograd_launch_us: 12      # one that the autograd engine calls: 0.68 of that, or more [traces]
  compiled_launch_us: 8       # a kernel of an Inductor graph: 6.8 to 9.1 [launch]
  extension_launch_us: 70     # a Python autograd.Function round a fused kernel; fitted
  collective_launch_us: 80    # a torch.distributed call, and the Python round it; fitted
  copy_launch_us: 8           # cudaMemcpyAsync, 3 to 5, and its dispatch [eager]
  host_op_us: 4               # a small Python operation of a framework [eager]
  event_us: 2                 # recording or waiting for an event; assumed
  cuda_malloc_us: 300         # assumed
  cuda_free_us: 300           # assumed
  host_slowdown: 1            # multiplies these, for the hosts of a GPU's generation; fitted

  # Device memory that holds no tensor
  context_mib: 520            # the CUDA context and loaded kernels: users report 300 to 800
  eager_loading_mib: 820      # more without lazy loading: 1,343 MiB in all on a V100 [context]
  blas_workspace_mib: 8.125   # [blas]
  communicator_mib: 120       # NCCL's kernels, stacks and queues; assumed
  channel_mib: 20             # a channel's buffers: 12 for its ring, 36 with its trees [nccl]
  nvls_mib: 256               # multicast buffers [nccl]

  # Copies, host work and disks
  pcie_efficiency: 0.825       # pinned copies: 13.0 of 15.75 GB/s, and 26.1 of 31.5 [copies]
  copy_us: 5                   # a copy's fixed time; assumed
  pageable_ratio: 0.43         # of a pinned copy: 4.8 of 13.0 GB/s, and 12.7 of 26.1 [copies]
  pageable_limit_gb_s: 13      # the one thread that fills the driver's buffer [copies]
  host_memory_efficiency: 0.44 # CPU Adam on a DGX-2: 4e9 elements of 28 B a second, of 256 GB/s [adam]; fitted
  host_stream_ratio: 0.5       # of that, for torch's Adam: 0.7e9 elements of 80 B a second [adam]
  core_stream_gb_s: 5          # what one core streams in torch's operators; fitted
  core_adam_gb_s: 20           # and in a vectorised Adam: 14 on a Xeon 8488C, 40 on an EPYC Milan [core]
  nvme_us: 100                 # a disk request's fixed time; assumed

  # Collectives within a node
  collective_us: 6.6          # a collective's fixed time [nccl]; fitted
  ll_hop_us: 0.6              # one NVLink hop under each protocol [nccl]; fitted
  ll128_hop_us: 1.9
  simple_hop_us: 3.4
  pcie_hop_ratio: 1.6         # a PCIe hop against an NVLink hop [nccl]; fitted
  send_us: 8                  # the fixed time of sends and all-to-alls; fitted
  pipeline_us: 10             # a chunk's overhead, which sets how long a pipeline takes to fill; fitted
  ll_ratio: 0.35              # LL's bandwidth against Simple's: half of each store is a flag; fitted
  ll128_ratio: 0.7            # LL128's likewise; fitted
  nvlink_efficiency: 0.8      # 20 of a link's 25 GB/s [nccl]; fitted
  pcie_p2p_efficiency: 0.8    # peer-to-peer against a pinned copy; fitted
  staged_efficiency: 0.6      # through host memory, likewise; fitted
  send_ratio: 0.92            # point-to-point against rings; fitted
  tree_ratio: 0.85            # trees against rings; fitted
  nvls_ratio: 0               # in-switch reduction against rings; 0 where there is none; fitted
  nvls_us: 25                 # its fixed time [nccl]; fitted
  channel_gb_s: 20            # what one channel carries [nccl]
  max_channels: 24            # [nccl]
  overlap_drag: 0.3           # compute's slowdown, against the share of SMs that channels hold,
  overlap_floor: 0.02         # and however few they are: 0.98 to 1.12 in all on A100 and H100 [traces]
  skew_us: 15                 # the standard deviation of the members' arrivals at a collective; fitted

  # The network
  network_efficiency: 0.95    # of a NIC's nominal rate; fitted
  nic_limit_gb_s: 1000000     # the most that the host drives through one NIC
  network_hop_us: 5           # one hop between nodes under LL [nccl]; fitted
  network_step_us: 1          # the proxy thread's time for a step of a ring [nccl]; fitted
  network_peer_us: 3          # its time for each remote peer of an all-to-all; fitted
  network_simple_ratio: 3     # Simple's hops and steps against LL's [nccl]; fitted
  network_ll_ratio: 0.15      # LL's bandwidth against Simple's; fitted
  network_ll128_ratio: 0      # LL128's; 0 where NCCL does not use it; fitted

architectures:
  pascal: {attention_efficiency: 0.4, max_channels: 8}
  # Volta and Turing have no FlashAttention-2, and the memory-efficient kernel is slower; assumed.
  volta: {attention_efficiency: 0.35, attention_backward_ratio: 0.7, max_channels: 12, throttled_tflops_per_w: 0.42}
  turing: {attention_efficiency: 0.3, attention_backward_ratio: 0.7, max_channels: 8, throttled_tflops_per_w: 0.46}
  ampere: {cache_mib: 40, throttled_tflops_per_w: 0.78}
  # The context grows with the number of SMs; assumed.
  ampere-rtx: {context_mib: 320, throttled_tflops_per_w: 0.52}
  ada: {context_mib: 450, cache_mib: 72, throttled_tflops_per_w: 1.03}
  hopper:
    {attention_efficiency: 0.45, tuned_attention_ratio: 1.7, tuned_attention_backward_ratio: 1.6,
     unaligned_ratio: 0.3, blas_workspace_mib: 32, context_mib: 620, nvls_ratio: 0.85,
     channel_gb_s: 30, cache_mib: 50, throttled_tflops_per_w: 1.41}
  blackwell:
    {attention_efficiency: 0.22, tuned_attention_ratio: 3, tuned_attention_backward_ratio: 3,
     unaligned_ratio: 0.2, blas_workspace_mib: 32, context_mib: 720, nvls_ratio: 0.74,
     channel_gb_s: 40, max_channels: 32, cache_mib: 126}
  blackwell-rtx: {blas_workspace_mib: 32, cache_mib: 96, throttled_tflops_per_w: 0.83}
  # No attention or collective was measured on AMD's GPUs; assumed.
  cdna2: {matmul_efficiency: 0.7, attention_efficiency: 0.5, blas_workspace_mib: 32}
  # MIOpen's convolutions are from one ResNet-18 in bf16, and pointwise kernels reach 0.70 to 0.77 [traces].
  cdna3: {matmul_efficiency: 0.55, attention_efficiency: 0.35, blas_workspace_mib: 128,
          convolution_ratio: 0.25, pointwise_efficiency: 0.73}

# The makers' limits as commonly quoted, not checked against data sheets. A variant takes its base's.
gpus:
  V100-SXM2-32GB: {power_limit_w: 300}
  V100-SXM3-32GB: {power_limit_w: 350}
  V100-PCIe-16GB: {power_limit_w: 250}
  V100-PCIe-32GB: {power_limit_w: 250}
  T4-16GB: {power_limit_w: 70}
  TitanRTX-24GB: {power_limit_w: 280}
  RTX2080Ti-11GB: {power_limit_w: 250}
  A100-SXM-80GB: {power_limit_w: 400}
  A100-PCIe-80GB: {power_limit_w: 300}
  A100-PCIe-40GB: {power_limit_w: 250}
  A30-24GB: {power_limit_w: 165}
  A10-24GB: {power_limit_w: 150}
  A10G-24GB: {power_limit_w: 300}
  A40-48GB: {power_limit_w: 300}
  A4000-16GB: {power_limit_w: 140}
  A5000-24GB: {power_limit_w: 230}
  A6000-48GB: {power_limit_w: 300}
  RTX3060-12GB: {power_limit_w: 170}
  RTX3080-10GB: {power_limit_w: 320}
  RTX3090-24GB: {power_limit_w: 350}
  RTX3090Ti-24GB: {power_limit_w: 450}
  L4-24GB: {power_limit_w: 72}
  L20-48GB: {power_limit_w: 275}
  L40-48GB: {power_limit_w: 300}
  L40S-48GB: {power_limit_w: 350}
  RTX4060Ti-16GB: {power_limit_w: 165}
  RTX4070-12GB: {power_limit_w: 200}
  RTX4070TiSuper-16GB: {power_limit_w: 285}
  RTX4080-16GB: {power_limit_w: 320}
  RTX4090-24GB: {power_limit_w: 450}
  RTX4090D-24GB: {power_limit_w: 425}
  H100-SXM-80GB: {power_limit_w: 700}
  H100-PCIe-80GB: {power_limit_w: 350}
  H100-NVL-94GB: {power_limit_w: 400}
  H200-NVL-141GB: {power_limit_w: 600}
  H20-96GB: {power_limit_w: 400}
  RTX5070Ti-16GB: {power_limit_w: 300}
  RTX5080-16GB: {power_limit_w: 360}
  RTX5090-32GB: {power_limit_w: 575}
  RTXPRO6000-96GB: {power_limit_w: 600}

networks:
  infiniband: {network_ll128_ratio: 0.7}
  roce: {network_ll128_ratio: 0.7}
  efa: {network_hop_us: 20, network_step_us: 3, network_peer_us: 6}
  slingshot: {network_hop_us: 10, network_step_us: 6, network_peer_us: 10}
  # TCP: headers take 6% of a port. The kernel's network stack limits a fast NIC, which benchmarks
  # show at 18 to 37% of its rate; that limit is fitted.
  ethernet:
    {network_efficiency: 0.9, nic_limit_gb_s: 4.6, network_hop_us: 25,
     network_step_us: 6, network_peer_us: 15}
  nvlink: {}
