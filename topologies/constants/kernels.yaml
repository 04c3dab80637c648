# Kernel constants, fitted to matmul and attention timings published by aiconfigurator, NeuSight,
# SimuMax, DeepBench, Vidur, FlashAttention, Azure's AI benchmarking guide, mag-/gpu_benchmark,
# gpu-mode/ring-attention and gau-nernst/learn-cuda. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  matmul_efficiency: 0.8288
  fp32_matmul_efficiency: 0.6895
  fp8_matmul_ratio: 0.7203
  matmul_us: 3.226
  matmul_ramp: 86.56
  medium_tile_ratio: 0.8627
  small_tile_ratio: 0.8934
  wave_quantization: 0.2863
  matmul_memory_efficiency: 0.9207
  attention_us: 11.5
  attention_ramp: 179.2
  softmax_depth: 17.93
  attention_backward_ratio: 0.8743
architectures:
  ampere:
    matmul_efficiency: 0.8234
    fp32_matmul_efficiency: 0.7557
    matmul_us: 3.199
    matmul_ramp: 119.2
    small_tile_ratio: 0.7584
    wave_quantization: 0.3432
    matmul_memory_efficiency: 0.8945
    attention_ramp: 240.7
    softmax_depth: 15.18
    attention_efficiency: 0.7725
    attention_backward_ratio: 0.8953
    tuned_attention_ratio: 0.8186
    tuned_attention_backward_ratio: 0.7881
  ampere-rtx:
    matmul_efficiency: 0.9069
    matmul_us: 2.948
    matmul_ramp: 90.96
    small_tile_ratio: 0.8295
    wave_quantization: 0.2583
    matmul_memory_efficiency: 0.9051
    attention_ramp: 169.9
    softmax_depth: 15.66
    attention_efficiency: 0.9535
    attention_backward_ratio: 0.8713
    tuned_attention_ratio: 1
    tuned_attention_backward_ratio: 1
  blackwell:
    matmul_efficiency: 0.7134
    fp8_matmul_ratio: 0.644
    matmul_us: 2.836
    matmul_ramp: 81.87
    small_tile_ratio: 1
    wave_quantization: 0.2999
    matmul_memory_efficiency: 0.9316
    attention_ramp: 147.1
    softmax_depth: 12.36
    attention_efficiency: 0.2067
    attention_backward_ratio: 0.8507
    tuned_attention_ratio: 2.722
    tuned_attention_backward_ratio: 2.641
  hopper:
    matmul_efficiency: 0.8069
    fp32_matmul_efficiency: 0.7249
    fp8_matmul_ratio: 0.7847
    matmul_us: 2.341
    matmul_ramp: 78.3
    small_tile_ratio: 0.7751
    wave_quantization: 0.2351
    matmul_memory_efficiency: 0.9403
    attention_ramp: 236.5
    softmax_depth: 30.82
    attention_efficiency: 0.4842
    attention_backward_ratio: 0.8776
    tuned_attention_ratio: 1.722
    tuned_attention_backward_ratio: 1.6
  ada:
    matmul_efficiency: 0.8867
    fp32_matmul_efficiency: 0.4593
    matmul_us: 2.445
    matmul_ramp: 76.14
    small_tile_ratio: 0.9486
    wave_quantization: 0.2815
    matmul_memory_efficiency: 0.9406
    attention_ramp: 141.3
    softmax_depth: 21.02
    attention_efficiency: 0.7051
    attention_backward_ratio: 0.8743
    tuned_attention_ratio: 0.9729
    tuned_attention_backward_ratio: 1
  cdna3:
    matmul_efficiency: 0.5664
    matmul_us: 3.223
    matmul_ramp: 86.23
    small_tile_ratio: 0.8934
    wave_quantization: 0.2844
    matmul_memory_efficiency: 0.9207
  blackwell-rtx:
    matmul_efficiency: 0.8397
    matmul_us: 3.19
    matmul_ramp: 84.85
    small_tile_ratio: 0.9907
    wave_quantization: 0.2787
    matmul_memory_efficiency: 0.9209
  turing:
    matmul_efficiency: 0.7754
    fp32_matmul_efficiency: 0.5844
    matmul_us: 4.308
    matmul_ramp: 86
    small_tile_ratio: 1
    wave_quantization: 0.2796
    matmul_memory_efficiency: 0.9287
  volta:
    matmul_efficiency: 0.8462
    fp32_matmul_efficiency: 0.8413
    matmul_us: 5.411
    matmul_ramp: 95.27
    small_tile_ratio: 1
    wave_quantization: 0.25
    matmul_memory_efficiency: 0.9164
  pascal:
    fp32_matmul_efficiency: 0.84
    matmul_us: 3.35
    matmul_ramp: 78.15
    small_tile_ratio: 0.843
    wave_quantization: 0.2903
    matmul_memory_efficiency: 0.9141
gpus:
  A100-PCIe-80GB: {matmul_efficiency: 0.7594, attention_efficiency: 0.7734}
  A100-SXM-80GB: {matmul_efficiency: 0.8799, attention_efficiency: 0.7742}
  A10G-24GB: {matmul_efficiency: 0.9938}
  A40-48GB: {matmul_efficiency: 0.8488}
  A5000-24GB: {matmul_efficiency: 0.8754, attention_efficiency: 0.9793}
  A6000-48GB: {matmul_efficiency: 0.864}
  B200-180GB: {matmul_efficiency: 0.509, attention_efficiency: 0.2053}
  GH200-96GB: {matmul_efficiency: 0.8855}
  H100-NVL-94GB: {matmul_efficiency: 0.7379}
  H100-PCIe-80GB: {matmul_efficiency: 0.7154}
  H100-SXM-80GB:
    matmul_efficiency: 0.85
    fp32_matmul_efficiency: 0.7621
    attention_efficiency: 0.4881
  H200-SXM-141GB: {matmul_efficiency: 0.8107}
  L4-24GB: {matmul_efficiency: 0.9929, fp32_matmul_efficiency: 0.306}
  L40S-48GB: {matmul_efficiency: 0.7539, attention_efficiency: 0.7003}
  MI300X-192GB: {matmul_efficiency: 0.6406}
  RTX3090-24GB: {matmul_efficiency: 1.178}
  RTX4090-24GB: {matmul_efficiency: 1.084}
  RTX5090-32GB: {matmul_efficiency: 0.8647}
  T4-16GB: {matmul_efficiency: 0.6674, fp32_matmul_efficiency: 0.4953}
  V100-SXM2-16GB: {matmul_efficiency: 0.8467}
  V100-SXM2-32GB: {matmul_efficiency: 0.886, fp32_matmul_efficiency: 0.903}
  A100-PCIe-40GB: {fp32_matmul_efficiency: 0.8282}
  GTX1080Ti-11GB: {fp32_matmul_efficiency: 1.023}
  V100-PCIe-32GB: {fp32_matmul_efficiency: 0.9564}
