// From a scenario and its model to the program of the whole job.
#pragma once

#include <string>
#include <vector>

#include "sim/model/model.hpp"
#include "sim/program/program.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::strategy {

/// The little that frameworks know about the hardware.
struct Platform {
  int world_size = 1;
  int gpus_per_node = 1;
  Bytes blas_workspace = 0;  ///< Per thread that calls cuBLAS.
  Bytes gpu_memory = 0;
};

/// `scenario` with the defaults that depend on the world size or the framework filled in:
/// `framework`, `grad_accum`, `no_sync`, `reduce_dtype`, `load_dtype` and `optimizer_impl`.
/// Refuses what the framework rejects and impossible layouts, and adds warnings.
Scenario settle(Scenario scenario, const Platform& platform);

/// The settings under which a settled scenario's steps trace `stage`.
model::TraceSettings trace_settings(const Scenario& scenario, const model::Model& model, int stage);

struct Job {
  program::Program program;
  int data_parallel = 1;  ///< Replicas that each take their own micro-batches.
  /// Of the whole job in one step; with varying lengths, the mean over the steady steps. A model
  /// that takes no tokens counts samples.
  double tokens_per_step = 0;
  /// Of the whole job in one step, without recomputation: the numerator of MFU.
  double model_flops_per_step = 0;
};

/// Lowers a settled scenario.
Job lower(const Scenario& scenario, const model::Model& model, const Platform& platform);

}  // namespace shardsim::strategy
