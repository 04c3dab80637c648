#include "sim/study/calibrate/benchmarks.hpp"

#include <map>

#include "sim/input/file.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "sim/topology/gpu.hpp"

namespace shardsim::study {
namespace {

using Experiments = std::map<std::string, Experiment>;

std::string cell(const Value& row, std::string_view key) {
  const Value* value = row.find(key);
  return value == nullptr ? "" : value->as_text();
}

bool mentions(const Value& row, std::string_view key, std::string_view part) {
  return cell(row, key).find(part) != std::string::npos;
}

std::vector<Experiment> in_order(Experiments experiments) {
  std::vector<Experiment> list;
  for (auto& [name, experiment] : experiments) {
    experiment.source = name;
    list.push_back(std::move(experiment));
  }
  return list;
}

/// The catalogue's GPU, or where the row leaves out the memory size, the last that it could be.
Value gpu_of(const Value& row, const Library& library) {
  Value reference = row.at("gpu");
  for (const std::string& name : library.names(PresetKind::gpu)) {
    if (name.starts_with(cell(row, "gpu"))) reference = Value::text(name);
  }
  return library.resolve(PresetKind::gpu, reference);
}

Timing kernel_timing(const Value& row) {
  const auto kernel_of = [&](const std::string& op) {
    Kernel kernel = std::get<Kernel>(timing_of(row.with("op", Value::text(op))).work);
    if (!mentions(row, "impl", "FlashAttention-2")) kernel.attention = AttentionKernel::tuned;
    return kernel;
  };
  const double seconds = row.at("time_us").as_real(1e-3, 1e12) * 1e-6;
  if (cell(row, "op") != "attn_fwd_bwd") return {kernel_of(cell(row, "op")), seconds};
  return {BothPasses{kernel_of("attn_fwd"), kernel_of("attn_bwd")}, seconds};
}

ClusterSettings cluster_of(const Value& row, const Library& library) {
  ClusterSettings cluster{.gpu = gpu_of(row, library),
                          .nodes = row.at("nodes").as_count(1, 100'000),
                          .gpus_per_node = row.at("gpus_per_node").as_count(1, 64)};
  const std::string typical = topology::read_gpu(cluster.gpu, library).typical_machine();
  cluster.machine = library.resolve(PresetKind::topology, Value::text(typical));
  if (mentions(row, "settings", "NCCL_PROTO="))
    cluster.machine = cluster.machine.with("nccl.protocol", Value::text("simple"));
  if (mentions(row, "settings", "NCCL_ALGO=") || mentions(row, "settings", "(ring)")) {
    cluster.machine = cluster.machine.with("nccl.algorithm", Value::text("ring"));
  }

  const std::string inside = cell(row, "intra_node"), network = cell(row, "network");
  if (inside == "nvswitch") cluster.intra_node = IntraNode::nvswitch;
  if (inside.starts_with("nvlink")) cluster.intra_node = IntraNode::nvlink;
  if (inside.starts_with("pcie")) cluster.intra_node = IntraNode::pcie;
  if (inside.ends_with("p2p")) cluster.p2p = inside == "pcie_p2p";

  if (network == "ethernet_tcp") cluster.network_kind = NetworkKind::ethernet;
  if (network == "nvlink_rack") cluster.network_kind = NetworkKind::nvlink;
  // Google's TCPXO, like EFA, is an offloaded transport over Ethernet.
  if (network == "tcpxo") cluster.network_kind = NetworkKind::efa;
  if (network == "efa" || network == "infiniband" || network == "roce" || network == "slingshot") {
    cluster.machine = cluster.machine.with("network.kind", row.at("network"));
  }
  if (const Value* gbps = row.find("gbps_per_node"); gbps != nullptr && *cluster.nodes > 1) {
    cluster.gbps_per_node = gbps->as_real(1, 1e6);
  }
  return cluster;
}

}  // namespace

std::vector<Experiment> read_kernel_benchmarks(const std::string& path, const Library& library) {
  Experiments experiments;
  for (const Value& row : parse_csv(input::read_text(path), path)) {
    if (mentions(row, "impl", "unfused")) continue;  // That is several kernels.
    const Value gpu = gpu_of(row, library);
    Experiment& experiment = experiments[gpu.at("name").as_text()];
    experiment.scenario.cluster = {.gpu = gpu, .gpus_per_node = 1};
    experiment.timings.push_back(kernel_timing(row));
  }
  return in_order(std::move(experiments));
}

std::vector<Experiment> read_collective_benchmarks(const std::string& path,
                                                   const Library& library) {
  Experiments experiments;
  for (const Value& row : parse_csv(input::read_text(path), path)) {
    if (mentions(row, "note", "outlier")) continue;
    Experiment& experiment = experiments[fmt::format(
        "{} {} x {}", cell(row, "system_id"), cell(row, "nodes"), cell(row, "gpus_per_node"))];
    ClusterSettings& cluster = experiment.scenario.cluster;
    if (experiment.timings.empty()) cluster = cluster_of(row, library);
    const Value ranks = Value::integer(Count{*cluster.nodes} * *cluster.gpus_per_node);
    experiment.timings.push_back(
        timing_of(row.with("op", row.at("collective")).with("ranks", ranks)));
  }
  return in_order(std::move(experiments));
}

}  // namespace shardsim::study
