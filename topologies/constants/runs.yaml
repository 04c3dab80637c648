# Constants fitted to the step times in cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.876
  sustained_fp8_ratio: 1.1
  pointwise_efficiency: 0.753
  strided_efficiency: 0.541
  reduction_efficiency: 0.508
  extension_efficiency: 0.739
  python_launch_us: 23.1
  autograd_launch_us: 9.05
  extension_launch_us: 80.2
  host_op_us: 4.43
  overlap_drag: 0.741
  overlap_floor: 0.126
  collective_launch_us: 78.8
  gpu_spread: 0.0258
architectures:
  volta: {sustained_clock: 0.824, host_slowdown: 1.14}
  ampere: {sustained_clock: 0.879, host_slowdown: 1.04}
  hopper: {sustained_clock: 0.875, host_slowdown: 0.914}
  ampere-rtx: {sustained_clock: 0.857, host_slowdown: 1}
  ada: {sustained_clock: 0.915, host_slowdown: 1.02}
  turing: {sustained_clock: 0.876, host_slowdown: 1}
  blackwell: {sustained_clock: 0.899, host_slowdown: 0.958}
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.777}
  V100-SXM2-16GB: {sustained_clock: 0.829}
  A100-SXM-80GB: {sustained_clock: 0.929}
  H100-SXM-80GB: {sustained_clock: 0.83}
  V100-SXM3-32GB: {sustained_clock: 0.817}
  RTX3090-24GB: {sustained_clock: 0.845}
  RTX4090-24GB: {sustained_clock: 0.934}
  A5000-24GB: {sustained_clock: 0.856}
  RTX6000Ada-48GB: {sustained_clock: 0.908}
  A100-SXM-40GB: {sustained_clock: 0.816}
  TitanRTX-24GB: {sustained_clock: 0.876}
  A6000-48GB: {sustained_clock: 0.85}
  H100-PCIe-80GB: {sustained_clock: 0.852}
  A100-PCIe-80GB: {sustained_clock: 0.872}
  H200-SXM-141GB: {sustained_clock: 0.956}
  B200-180GB: {sustained_clock: 0.922}
  A800-SXM-80GB: {sustained_clock: 0.906}
  H20-96GB: {sustained_clock: 0.913}
  RTX4070TiSuper-16GB: {sustained_clock: 0.936}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.831}
  L40S-48GB: {sustained_clock: 0.923}
