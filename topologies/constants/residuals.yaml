# The 10th and 90th percentiles of measured / predicted in scenarios/cases/measured, each source predicted
# by a fit without it. `device` pools reserved and device memory.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
step_time:
  all: {low: 0.8, high: 1.39, measurements: 861}
  ddp: {low: 0.83, high: 1.36, measurements: 52}
  deepspeed: {low: 0.75, high: 1.54, measurements: 42}
  fsdp1: {low: 0.88, high: 1.37, measurements: 199}
  megatron: {low: 0.86, high: 1.29, measurements: 384}
  offload: {low: 0.69, high: 1.83, measurements: 75}
  single: {low: 0.89, high: 1.2, measurements: 76}
allocated:
  all: {low: 0.92, high: 1.12, measurements: 217}
  offload: {low: 0.63, high: 1.39, measurements: 28}
  single: {low: 0.97, high: 1.13, measurements: 61}
device:
  all: {low: 0.9, high: 1.26, measurements: 266}
  megatron: {low: 0.97, high: 1.37, measurements: 116}
  offload: {low: 0.67, high: 1.26, measurements: 36}
