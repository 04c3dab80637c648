# Constants fitted to the step times in scenarios/cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.88
  sustained_fp8_ratio: 1.13
  pointwise_efficiency: 0.718
  strided_efficiency: 0.498
  reduction_efficiency: 0.517
  extension_efficiency: 0.725
  core_stream_gb_s: 5.08
  python_launch_us: 23.6
  autograd_launch_us: 9.15
  extension_launch_us: 78.9
  host_op_us: 4.57
  overlap_drag: 0.837
  overlap_floor: 0.128
  collective_launch_us: 75.4
  gpu_spread: 0.0289
architectures:
  volta:
    sustained_clock: 0.852
    host_slowdown: 1.1
    host_memory_efficiency: 0.459
  ampere:
    sustained_clock: 0.907
    host_slowdown: 1.01
    host_memory_efficiency: 0.284
  hopper:
    sustained_clock: 0.854
    host_slowdown: 0.967
    host_memory_efficiency: 0.483
  ampere-rtx:
    sustained_clock: 0.858
    host_slowdown: 1.02
    host_memory_efficiency: 0.441
  ada:
    sustained_clock: 0.905
    host_slowdown: 0.976
    host_memory_efficiency: 0.44
  turing:
    sustained_clock: 0.88
    host_slowdown: 0.999
    host_memory_efficiency: 0.44
  blackwell:
    sustained_clock: 0.905
    host_slowdown: 0.963
    host_memory_efficiency: 0.493
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.843}
  V100-SXM2-16GB: {sustained_clock: 0.852}
  A100-SXM-80GB: {sustained_clock: 0.928}
  H100-SXM-80GB: {sustained_clock: 0.834}
  V100-SXM3-32GB: {sustained_clock: 0.85}
  RTX3090-24GB: {sustained_clock: 0.853}
  RTX4090-24GB: {sustained_clock: 0.91}
  A5000-24GB: {sustained_clock: 0.857}
  RTX6000Ada-48GB: {sustained_clock: 0.903}
  A100-SXM-40GB: {sustained_clock: 0.892}
  TitanRTX-24GB: {sustained_clock: 0.88}
  A100-PCIe-80GB: {sustained_clock: 0.905}
  A6000-48GB: {sustained_clock: 0.857}
  H100-PCIe-80GB: {sustained_clock: 0.851}
  H200-SXM-141GB: {sustained_clock: 0.868}
  B200-180GB: {sustained_clock: 0.914}
  A800-SXM-80GB: {sustained_clock: 0.912}
  H20-96GB: {sustained_clock: 0.859}
  RTX4070TiSuper-16GB: {sustained_clock: 0.909}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.846}
  L40S-48GB: {sustained_clock: 0.906}
