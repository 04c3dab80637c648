# Constants fitted to the step times in cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.869
  sustained_fp8_ratio: 1.11
  pointwise_efficiency: 0.751
  strided_efficiency: 0.541
  reduction_efficiency: 0.51
  extension_efficiency: 0.75
  python_launch_us: 23.2
  autograd_launch_us: 9.02
  extension_launch_us: 80.1
  host_op_us: 4.48
  overlap_drag: 0.795
  overlap_floor: 0.123
  collective_launch_us: 79
  gpu_spread: 0.0248
architectures:
  volta:
    sustained_clock: 0.817
    host_slowdown: 1.13
    host_memory_efficiency: 0.449
  ampere:
    sustained_clock: 0.876
    host_slowdown: 1.04
    host_memory_efficiency: 0.282
  hopper:
    sustained_clock: 0.859
    host_slowdown: 0.923
    host_memory_efficiency: 0.478
  ampere-rtx:
    sustained_clock: 0.851
    host_slowdown: 1
    host_memory_efficiency: 0.438
  ada:
    sustained_clock: 0.908
    host_slowdown: 1.01
    host_memory_efficiency: 0.441
  turing:
    sustained_clock: 0.869
    host_slowdown: 0.999
    host_memory_efficiency: 0.44
  blackwell:
    sustained_clock: 0.894
    host_slowdown: 0.962
    host_memory_efficiency: 0.485
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.769}
  V100-SXM2-16GB: {sustained_clock: 0.823}
  A100-SXM-80GB: {sustained_clock: 0.93}
  H100-SXM-80GB: {sustained_clock: 0.814}
  V100-SXM3-32GB: {sustained_clock: 0.81}
  RTX3090-24GB: {sustained_clock: 0.84}
  RTX4090-24GB: {sustained_clock: 0.925}
  A5000-24GB: {sustained_clock: 0.85}
  RTX6000Ada-48GB: {sustained_clock: 0.9}
  A100-SXM-40GB: {sustained_clock: 0.814}
  TitanRTX-24GB: {sustained_clock: 0.869}
  A6000-48GB: {sustained_clock: 0.844}
  H100-PCIe-80GB: {sustained_clock: 0.836}
  A100-PCIe-80GB: {sustained_clock: 0.87}
  H200-SXM-141GB: {sustained_clock: 0.932}
  B200-180GB: {sustained_clock: 0.919}
  A800-SXM-80GB: {sustained_clock: 0.903}
  H20-96GB: {sustained_clock: 0.895}
  RTX4070TiSuper-16GB: {sustained_clock: 0.929}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.815}
  L40S-48GB: {sustained_clock: 0.915}
