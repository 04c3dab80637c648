# The 10th and 90th percentiles of measured / predicted in scenarios/cases/measured, each source predicted
# by a fit without it. `device` pools reserved and device memory.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
step_time_left_out: {median: 11.9, p90: 34.9, offload_median: 18.2, coverage: 80.4}
step_time:
  all: {low: 0.83, high: 1.46, measurements: 933}
  ddp: {low: 0.94, high: 1.45, measurements: 54}
  deepspeed: {low: 0.62, high: 1.48, measurements: 61}
  deepspeed_trainer: {low: 0.55, high: 1.57, measurements: 44}
  fsdp1: {low: 0.92, high: 1.34, measurements: 201}
  megatron: {low: 0.83, high: 1.24, measurements: 384}
  megatron_trainer: {low: 0.83, high: 1.09, measurements: 264}
  no_trainer: {low: 0.88, high: 1.48, measurements: 407}
  offload: {low: 0.8, high: 1.82, measurements: 83}
  single: {low: 0.88, high: 1.18, measurements: 97}
  single_no_trainer: {low: 0.91, high: 1.21, measurements: 40}
  single_trainer: {low: 0.88, high: 1.09, measurements: 57}
  trainer: {low: 0.83, high: 1.21, measurements: 443}
allocated:
  all: {low: 0.95, high: 1.14, measurements: 235}
  fsdp1: {low: 0.98, high: 1.1, measurements: 59}
  offload: {low: 0.85, high: 1.39, measurements: 35}
  single: {low: 0.99, high: 1.14, measurements: 64}
device:
  all: {low: 0.93, high: 1.21, measurements: 326}
  megatron: {low: 0.97, high: 1.37, measurements: 116}
  offload: {low: 0.8, high: 1.19, measurements: 37}
  single: {low: 0.96, high: 1.17, measurements: 56}
host: {all: {low: 0.72, high: 1.05, measurements: 12}}
