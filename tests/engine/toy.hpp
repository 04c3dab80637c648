// A cluster with round numbers, and shorthand for programs that run on it.
#pragma once

#include <chrono>
#include <functional>
#include <map>

#include "sim/engine/engine.hpp"
#include "sim/program/builder.hpp"

namespace shardsim::engine {

using namespace std::chrono_literals;
using program::BlockId;
using program::BufferId;
using program::Builder;
using program::EventId;
using program::GroupId;
using program::Space;
using program::Stream;

/// Bytes that take a millisecond at 1 GB/s.
inline constexpr Bytes MB = 1'000'000;

/// Each GPU has a port for its node's fabric. Pairs of GPUs share a PCIe uplink, which carries
/// their copies and their traffic to the node's NIC. A transfer's work is its size, and a
/// collective loads the path from each member to the next. A kernel runs for `flops` picoseconds.
class ToyCosts : public cost::Costs {
 public:
  int ranks = 1, per_node = 4;
  cost::Device gpu{.capacity = 80 * GiB};
  cost::HostLimits limits;
  Rate port = 100 * GBps, uplink = 10 * GBps, nic = 5 * GBps, cores = 20 * GBps, cap = 1000 * GBps;
  Duration launch{}, latency{};
  int drag = 0;
  Bytes communicator = 0;
  std::map<int, double> stragglers;
  std::map<std::size_t, Rate> degraded;  ///< By link.

  [[nodiscard]] cost::RankPlace place(int rank) const override;
  [[nodiscard]] cost::Device device(cost::DeviceKind) const override { return gpu; }
  [[nodiscard]] cost::HostLimits host(int) const override { return limits; }
  [[nodiscard]] std::size_t link_count() const override;
  [[nodiscard]] Rate link_rate(cost::LinkId link) const override;
  [[nodiscard]] cost::KernelTime kernel(cost::DeviceKind, const Kernel& kernel) const override;
  cost::Shape shape(const cost::RankSet& rank_set) override;
  cost::Plan plan(cost::Shape shape, const Transfer& transfer) override;
  void loads(const cost::RankSet& rank_set, cost::Pattern pattern,
             const cost::LoadSink& out) override;
  Bytes communicator_bytes(cost::Shape) override { return communicator; }
};

/// Writes a program for a toy cluster and runs it.
class Job : public Builder {
 public:
  explicit Job(int ranks = 1, int roles = 1, const std::function<int(int)>& role_of = {});

  /// Adds a section; `body` is called for each role.
  void section(const std::function<void(int role)>& body, program::Section kind = {});
  void compute(Duration time, Stream stream = Stream::compute) {
    kernel({.flops = time.count()}, {}, stream);
  }
  void copy(TransferKind kind, Bytes bytes, Stream stream) { transfer({kind, bytes}, {}, stream); }
  BufferId take(Bytes bytes, Space space = Space::device, Stream stream = Stream::compute) {
    return alloc({.bytes = bytes, .space = space}, stream);
  }

  Result run() { return engine::run(program(), costs, options); }
  /// Adds a section, runs the job, and gives the first rank's result.
  ClassResult run(const std::function<void()>& body);

  ToyCosts costs;
  Options options;
};

inline const SectionRecord& last_section(const Result& result, int rank) {
  return result.classes[result.class_of_rank[rank]].sections.back();
}

inline Duration exposed(const SectionRecord& record, TransferKind kind) {
  return record.split.exposed[index(kind)];
}

}  // namespace shardsim::engine
