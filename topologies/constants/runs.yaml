# Constants fitted to the step times in scenarios/cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.88
  sustained_fp8_ratio: 1.12
  pointwise_efficiency: 0.655
  strided_efficiency: 0.489
  reduction_efficiency: 0.582
  extension_efficiency: 0.712
  core_stream_gb_s: 6.42
  python_launch_us: 22.3
  autograd_launch_us: 9.15
  extension_launch_us: 76.4
  host_op_us: 3.48
  overlap_drag: 0.801
  overlap_floor: 0.123
  collective_launch_us: 81.9
  gpu_spread: 0.0291
architectures:
  volta:
    sustained_clock: 0.851
    host_slowdown: 1.07
    host_memory_efficiency: 0.549
  ampere:
    sustained_clock: 0.9
    host_slowdown: 1.04
    host_memory_efficiency: 0.27
  hopper:
    sustained_clock: 0.855
    host_slowdown: 0.842
    host_memory_efficiency: 0.47
  ampere-rtx:
    sustained_clock: 0.86
    host_slowdown: 1.02
    host_memory_efficiency: 0.443
  ada:
    sustained_clock: 0.904
    host_slowdown: 1.08
    host_memory_efficiency: 0.44
  turing: {sustained_clock: 0.88, host_slowdown: 1, host_memory_efficiency: 0.44}
  blackwell:
    sustained_clock: 0.905
    host_slowdown: 1
    host_memory_efficiency: 0.465
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.843}
  V100-SXM2-16GB: {sustained_clock: 0.852}
  A100-SXM-80GB: {sustained_clock: 0.924}
  A800-SXM-80GB: {sustained_clock: 0.889}
  H100-SXM-80GB: {sustained_clock: 0.837}
  V100-SXM3-32GB: {sustained_clock: 0.849}
  H200-SXM-141GB: {sustained_clock: 0.87}
  RTX3090-24GB: {sustained_clock: 0.855}
  RTX4090-24GB: {sustained_clock: 0.91}
  A5000-24GB: {sustained_clock: 0.859}
  RTX6000Ada-48GB: {sustained_clock: 0.902}
  A100-SXM-40GB: {sustained_clock: 0.896}
  TitanRTX-24GB: {sustained_clock: 0.88}
  A100-PCIe-80GB: {sustained_clock: 0.898}
  A6000-48GB: {sustained_clock: 0.859}
  H100-PCIe-80GB: {sustained_clock: 0.853}
  B200-180GB: {sustained_clock: 0.914}
  H20-96GB: {sustained_clock: 0.861}
  RTX4070TiSuper-16GB: {sustained_clock: 0.908}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.847}
  L40S-48GB: {sustained_clock: 0.906}
