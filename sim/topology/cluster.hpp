// The hardware of a job: node types, how often each repeats, and the fabric between them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "sim/base/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::topology {

class Placement;

/// Immutable and cheap to copy.
class Cluster {
 public:
  /// Throws InputError.
  Cluster(const Scenario& scenario, const Library& library);

  [[nodiscard]] int world_size() const;
  [[nodiscard]] int nodes() const;
  /// The ranks on the first node.
  [[nodiscard]] int gpus_per_node() const;
  /// "32 x H100-SXM-80GB (4 nodes, infiniband 3200 Gb/s)"
  [[nodiscard]] std::string describe() const;
  /// The usable memory of the first rank's GPU.
  [[nodiscard]] Bytes gpu_memory() const;
  /// The CUDA context on the GPUs of one type of node.
  [[nodiscard]] Bytes gpu_context(int type) const;
  /// The cuBLAS workspace of the first rank's GPU.
  [[nodiscard]] Bytes blas_workspace() const;
  /// The dense peak of all the job's GPUs in FLOP/s: the denominator of MFU.
  [[nodiscard]] double peak_flops(Dtype dtype) const;
  /// The settings that build this same cluster, with the defaults filled in.
  [[nodiscard]] const ClusterSettings& settings() const;
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  /// The first rank's GPU, as the catalogue names it.
  [[nodiscard]] const std::string& gpu_name() const;
  [[nodiscard]] const Placement& placement() const;

  /// Of two clusters from one Library.
  bool operator==(const Cluster& other) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace shardsim::topology
