# The 10th and 90th percentiles of measured / predicted in scenarios/cases/measured, each source predicted
# by a fit without it. `device` pools reserved and device memory.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
step_time:
  all: {low: 0.81, high: 1.38, measurements: 837}
  ddp: {low: 0.8, high: 1.43, measurements: 52}
  deepspeed: {low: 0.75, high: 1.6, measurements: 32}
  fsdp1: {low: 0.83, high: 1.38, measurements: 199}
  megatron: {low: 0.86, high: 1.29, measurements: 384}
  offload: {low: 0.68, high: 1.82, measurements: 61}
  single: {low: 0.87, high: 1.26, measurements: 76}
allocated:
  all: {low: 0.94, high: 1.36, measurements: 264}
  offload: {low: 0.66, high: 1.47, measurements: 26}
  single: {low: 0.97, high: 1.27, measurements: 61}
device:
  all: {low: 0.93, high: 1.22, measurements: 212}
  offload: {low: 0.86, high: 1.25, measurements: 35}
