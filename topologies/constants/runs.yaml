# Constants fitted to the step times in scenarios/cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.803
  sustained_fp8_ratio: 1.1
  first_flash_ratio: 0.547
  strided_efficiency: 0.474
  reduction_efficiency: 0.388
  extension_efficiency: 0.72
  core_stream_gb_s: 6
  extension_launch_us: 89.1
  host_op_us: 3.66
  collective_launch_us: 99.3
  throttled_spread: 0.0265
  skew_us: 16
architectures:
  volta:
    sustained_clock: 0.765
    host_slowdown: 1.11
    host_memory_efficiency: 0.498
  ampere:
    sustained_clock: 0.84
    host_slowdown: 0.932
    host_memory_efficiency: 0.372
  hopper:
    sustained_clock: 0.766
    host_slowdown: 0.915
    host_memory_efficiency: 0.484
  ampere-rtx:
    sustained_clock: 0.792
    host_slowdown: 1.02
    host_memory_efficiency: 0.442
  ada:
    sustained_clock: 0.801
    host_slowdown: 1.07
    host_memory_efficiency: 0.441
  turing: {sustained_clock: 0.803, host_slowdown: 1, host_memory_efficiency: 0.44}
  cdna3:
    sustained_clock: 0.79
    host_slowdown: 0.981
    host_memory_efficiency: 0.438
  blackwell:
    sustained_clock: 0.845
    host_slowdown: 1.02
    host_memory_efficiency: 0.43
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.759}
  V100-SXM2-16GB: {sustained_clock: 0.765}
  A100-SXM-80GB: {sustained_clock: 0.866}
  A800-SXM-80GB: {sustained_clock: 0.831}
  H100-SXM-80GB: {sustained_clock: 0.757}
  V100-SXM3-32GB: {sustained_clock: 0.758}
  H200-SXM-141GB: {sustained_clock: 0.77}
  RTX3090-24GB: {sustained_clock: 0.789}
  RTX4090-24GB: {sustained_clock: 0.801}
  A5000-24GB: {sustained_clock: 0.79}
  RTX6000Ada-48GB: {sustained_clock: 0.799}
  A100-SXM-40GB: {sustained_clock: 0.839}
  TitanRTX-24GB: {sustained_clock: 0.803}
  A100-PCIe-80GB: {sustained_clock: 0.839}
  A6000-48GB: {sustained_clock: 0.79}
  H100-PCIe-80GB: {sustained_clock: 0.764}
  MI355X-288GB: {sustained_clock: 0.785}
  B200-180GB: {sustained_clock: 0.861}
  H20-96GB: {sustained_clock: 0.767}
  A10-24GB: {sustained_clock: 0.793}
  RTX4070TiSuper-16GB: {sustained_clock: 0.801}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.761}
  L40S-48GB: {sustained_clock: 0.8}
