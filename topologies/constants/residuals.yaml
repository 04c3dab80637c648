# The 10th and 90th percentiles of measured / predicted in cases/measured, each source predicted
# by a fit without it. `device` pools reserved and device memory.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
step_time:
  all: {low: 0.84, high: 1.49, measurements: 213}
  deepspeed: {low: 0.78, high: 1.49, measurements: 21}
  fsdp1: {low: 0.87, high: 1.29, measurements: 37}
  megatron: {low: 0.81, high: 1.38, measurements: 52}
  offload: {low: 0.81, high: 1.95, measurements: 41}
  single: {low: 0.9, high: 1.21, measurements: 33}
allocated:
  all: {low: 0.94, high: 1.2, measurements: 81}
  fsdp1: {low: 0.97, high: 1.07, measurements: 21}
device:
  all: {low: 0.88, high: 1.28, measurements: 87}
  fsdp1: {low: 0.98, high: 1.19, measurements: 20}
  offload: {low: 0.84, high: 1.62, measurements: 21}
  single: {low: 0.92, high: 1.34, measurements: 20}
