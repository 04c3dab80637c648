# Constants fitted to the step times in cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.875
  sustained_fp8_ratio: 1.1
  pointwise_efficiency: 0.75
  strided_efficiency: 0.542
  reduction_efficiency: 0.512
  extension_efficiency: 0.735
  python_launch_us: 23.3
  autograd_launch_us: 8.99
  extension_launch_us: 80.1
  host_op_us: 4.5
  overlap_drag: 0.782
  overlap_floor: 0.125
  collective_launch_us: 79.9
  gpu_spread: 0.0248
architectures:
  volta:
    sustained_clock: 0.821
    host_slowdown: 1.13
    host_memory_efficiency: 0.449
  ampere:
    sustained_clock: 0.88
    host_slowdown: 1.04
    host_memory_efficiency: 0.282
  hopper:
    sustained_clock: 0.871
    host_slowdown: 0.927
    host_memory_efficiency: 0.482
  ampere-rtx:
    sustained_clock: 0.855
    host_slowdown: 1
    host_memory_efficiency: 0.438
  ada:
    sustained_clock: 0.914
    host_slowdown: 1.01
    host_memory_efficiency: 0.441
  turing:
    sustained_clock: 0.875
    host_slowdown: 0.999
    host_memory_efficiency: 0.44
  blackwell:
    sustained_clock: 0.897
    host_slowdown: 0.962
    host_memory_efficiency: 0.485
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.774}
  V100-SXM2-16GB: {sustained_clock: 0.826}
  A100-SXM-80GB: {sustained_clock: 0.933}
  H100-SXM-80GB: {sustained_clock: 0.828}
  V100-SXM3-32GB: {sustained_clock: 0.813}
  RTX3090-24GB: {sustained_clock: 0.844}
  RTX4090-24GB: {sustained_clock: 0.933}
  A5000-24GB: {sustained_clock: 0.855}
  RTX6000Ada-48GB: {sustained_clock: 0.907}
  A100-SXM-40GB: {sustained_clock: 0.816}
  TitanRTX-24GB: {sustained_clock: 0.875}
  A6000-48GB: {sustained_clock: 0.848}
  H100-PCIe-80GB: {sustained_clock: 0.848}
  A100-PCIe-80GB: {sustained_clock: 0.873}
  H200-SXM-141GB: {sustained_clock: 0.948}
  B200-180GB: {sustained_clock: 0.921}
  A800-SXM-80GB: {sustained_clock: 0.907}
  H20-96GB: {sustained_clock: 0.909}
  RTX4070TiSuper-16GB: {sustained_clock: 0.935}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.827}
  L40S-48GB: {sustained_clock: 0.923}
