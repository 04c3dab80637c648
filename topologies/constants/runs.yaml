# Constants fitted to the step times in scenarios/cases/measured. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  sustained_clock: 0.81
  sustained_fp8_ratio: 1.1
  first_flash_ratio: 0.546
  strided_efficiency: 0.494
  reduction_efficiency: 0.386
  extension_efficiency: 0.719
  core_stream_gb_s: 6.33
  core_adam_gb_s: 6.67
  extension_launch_us: 86.3
  host_op_us: 3.73
  collective_launch_us: 104
  throttled_spread: 0.0275
  skew_us: 16.1
architectures:
  volta:
    sustained_clock: 0.776
    host_slowdown: 1.34
    host_memory_efficiency: 0.555
  ampere:
    sustained_clock: 0.847
    host_slowdown: 0.935
    host_memory_efficiency: 0.27
  hopper:
    sustained_clock: 0.771
    host_slowdown: 0.909
    host_memory_efficiency: 0.476
  ampere-rtx:
    sustained_clock: 0.798
    host_slowdown: 1.02
    host_memory_efficiency: 0.441
  ada:
    sustained_clock: 0.807
    host_slowdown: 1.05
    host_memory_efficiency: 0.441
  turing: {sustained_clock: 0.81, host_slowdown: 1, host_memory_efficiency: 0.44}
  cdna3:
    sustained_clock: 0.799
    host_slowdown: 0.951
    host_memory_efficiency: 0.505
  blackwell:
    sustained_clock: 0.851
    host_slowdown: 0.993
    host_memory_efficiency: 0.47
gpus:
  V100-SXM2-32GB: {sustained_clock: 0.769}
  V100-SXM2-16GB: {sustained_clock: 0.777}
  A100-SXM-80GB: {sustained_clock: 0.873}
  A800-SXM-80GB: {sustained_clock: 0.838}
  H100-SXM-80GB: {sustained_clock: 0.761}
  V100-SXM3-32GB: {sustained_clock: 0.769}
  H200-SXM-141GB: {sustained_clock: 0.776}
  RTX3090-24GB: {sustained_clock: 0.796}
  RTX4090-24GB: {sustained_clock: 0.808}
  A5000-24GB: {sustained_clock: 0.797}
  RTX6000Ada-48GB: {sustained_clock: 0.806}
  A100-SXM-40GB: {sustained_clock: 0.846}
  TitanRTX-24GB: {sustained_clock: 0.81}
  A100-PCIe-80GB: {sustained_clock: 0.846}
  A6000-48GB: {sustained_clock: 0.796}
  H100-PCIe-80GB: {sustained_clock: 0.768}
  MI355X-288GB: {sustained_clock: 0.795}
  B200-180GB: {sustained_clock: 0.866}
  H20-96GB: {sustained_clock: 0.772}
  A10-24GB: {sustained_clock: 0.799}
  RTX4070TiSuper-16GB: {sustained_clock: 0.808}
  H100-SXM-96GB-HBM2e: {sustained_clock: 0.765}
  L40S-48GB: {sustained_clock: 0.807}
