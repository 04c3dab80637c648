# Constants fitted to the step times in cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.888
  sustained_fp8_ratio: 1.13
  pointwise_efficiency: 0.761
  strided_efficiency: 0.492
  reduction_efficiency: 0.492
  python_launch_us: 24.8
  autograd_launch_us: 9.72
  extension_launch_us: 82.7
  host_op_us: 4.1
  overlap_drag: 0.773
  overlap_floor: 0.118
  collective_launch_us: 70.5
  gpu_spread: 0.0211
architectures:
  volta: {sustained_clock: 0.847, host_slowdown: 1.07}
  ampere: {sustained_clock: 0.894, host_slowdown: 1.08}
  hopper: {sustained_clock: 0.888, host_slowdown: 0.938}
  ampere-rtx: {sustained_clock: 0.861, host_slowdown: 1}
  ada: {sustained_clock: 0.934, host_slowdown: 1.05}
  turing: {sustained_clock: 0.888, host_slowdown: 1}
  blackwell: {sustained_clock: 0.904, host_slowdown: 0.948}
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.815}
  V100-SXM2-16GB: {sustained_clock: 0.859}
  A100-SXM-80GB: {sustained_clock: 0.934}
  H100-SXM-80GB: {sustained_clock: 0.815}
  V100-SXM3-32GB: {sustained_clock: 0.828}
  RTX3090-24GB: {sustained_clock: 0.843}
  RTX4090-24GB: {sustained_clock: 0.957}
  TitanRTX-24GB: {sustained_clock: 0.888}
  A100-SXM-40GB: {sustained_clock: 0.846}
  A6000-48GB: {sustained_clock: 0.853}
  H100-PCIe-80GB: {sustained_clock: 0.881}
  A100-PCIe-80GB: {sustained_clock: 0.882}
  RTX6000Ada-48GB: {sustained_clock: 0.929}
  B200-180GB: {sustained_clock: 0.92}
  H200-SXM-141GB: {sustained_clock: 0.963}
  A800-SXM-80GB: {sustained_clock: 0.923}
  H20-96GB: {sustained_clock: 0.927}
  RTX4070TiSuper-16GB: {sustained_clock: 0.953}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.859}
  L40S-48GB: {sustained_clock: 0.942}
