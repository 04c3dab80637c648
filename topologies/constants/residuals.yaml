# The 10th and 90th percentiles of measured / predicted in cases/measured, each source predicted
# by a fit without it. `device` pools reserved and device memory.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
step_time:
  all: {low: 0.82, high: 1.38, measurements: 837}
  ddp: {low: 0.81, high: 1.45, measurements: 52}
  deepspeed: {low: 0.75, high: 1.54, measurements: 32}
  fsdp1: {low: 0.85, high: 1.4, measurements: 199}
  megatron: {low: 0.85, high: 1.28, measurements: 384}
  offload: {low: 0.69, high: 1.79, measurements: 61}
  single: {low: 0.89, high: 1.25, measurements: 76}
allocated:
  all: {low: 0.94, high: 1.36, measurements: 264}
  offload: {low: 0.66, high: 1.47, measurements: 26}
  single: {low: 0.97, high: 1.27, measurements: 61}
device:
  all: {low: 0.93, high: 1.22, measurements: 212}
  offload: {low: 0.86, high: 1.25, measurements: 35}
