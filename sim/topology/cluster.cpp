#include "sim/topology/cluster.hpp"

#include <algorithm>
#include <cmath>

#include "sim/scenario/keys.hpp"
#include "sim/topology/overrides.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::topology {
namespace {

std::optional<std::string> precision_warning(const Gpu& gpu, Precision precision) {
  const auto lacks = [&](std::string_view what, std::string_view consequence) {
    return fmt::format("{} has no {} arithmetic: {}", gpu.name, what, consequence);
  };
  const Dtype dtype = compute_dtype(precision);
  if (precision == Precision::fp8_mixed && gpu.fp8 == 0) {
    return lacks("FP8", "a real run would be refused, and matmuls are timed without it");
  }
  if (dtype == Dtype::bf16 && gpu.bf16 == 0) {
    return lacks("bf16", gpu.fp16 > 0 ? "matmuls are timed at the fp32 rate; use fp16 or fp16-mixed"
                                      : "matmuls are timed at the fp32 rate");
  }
  if (dtype == Dtype::fp16 && gpu.fp16 == 0)
    return lacks("fast fp16", "matmuls run at the fp32 rate");
  if (precision == Precision::tf32 && gpu.tf32 == 0)
    return lacks("TF32", "matmuls run at the fp32 rate");
  return std::nullopt;
}

std::optional<std::string> measurement_warning(const Gpu& gpu, const Library& library) {
  if (has_measured_kernels(gpu.name, library)) return std::nullopt;
  return fmt::format("no kernel timings exist for {}: its efficiencies are those of {}", gpu.name,
                     has_measured_kernels(gpu.base, library)
                         ? gpu.base
                         : fmt::format("the {} architecture", gpu.architecture));
}

void add_warnings(const Placement& placement, const Scenario& scenario, const Library& library,
                  std::vector<std::string>& warnings) {
  const auto warn = [&](const std::optional<std::string>& text) {
    if (text && std::find(warnings.begin(), warnings.end(), *text) == warnings.end()) {
      warnings.push_back(*text);
    }
  };
  const Offload& offload = scenario.strategy.offload;
  const Value& own = placement.machine().constants;
  for (const NodeType& node : placement.machine().node_types) {
    warn(precision_warning(node.gpu, scenario.workload.precision));
    if (!node.gpu.warning.empty()) warn(fmt::format("{}: {}", node.gpu.name, node.gpu.warning));
    if (own.is_null() || own.find("matmul_efficiency") == nullptr) {
      warn(measurement_warning(node.gpu, library));
    }
    if (node.nvme.assumed && (offload.params == Tier::nvme || offload.optimizer == Tier::nvme)) {
      warn(fmt::format(
          "the disks are assumed to read {:.1f} GB/s and write {:.1f} GB/s; set cluster.nvme",
          static_cast<double>(node.nvme.read) / GBps, static_cast<double>(node.nvme.write) / GBps));
    }
  }
}

void check_stragglers(const Scenario& scenario, int ranks) {
  for (const Straggler& straggler : scenario.cluster.stragglers) {
    if (straggler.rank < 0 || straggler.rank >= ranks) {
      throw InputError(scenario.where(keys::stragglers),
                       "rank {} does not exist; the job has ranks 0 to {}", straggler.rank,
                       ranks - 1);
    }
  }
}

int ranks_of_type(const Placement& placement, int type) {
  const int end =
      type + 1 < placement.types() ? placement.range(type + 1).first_rank : placement.ranks();
  return end - placement.range(type).first_rank;
}

}  // namespace

struct Cluster::Data {
  Placement placement;
  ClusterSettings settings;
  std::vector<std::string> warnings;
  bool loads_kernels_eagerly;
};

Cluster::Cluster(const Scenario& scenario, const Library& library) {
  std::vector<std::string> warnings;
  Placement placement(machine_of(scenario, library, warnings),
                      scenario.cluster.world_size.value_or(0), library, scenario.where("cluster"));
  check_stragglers(scenario, placement.ranks());
  add_warnings(placement, scenario, library, warnings);
  ClusterSettings settings = filled_settings(scenario.cluster, placement.machine());
  data_ = std::make_shared<const Data>(Data{std::move(placement), std::move(settings),
                                            std::move(warnings),
                                            scenario.behaviours.loads_kernels_eagerly});
}

int Cluster::world_size() const { return placement().ranks(); }
int Cluster::nodes() const { return placement().nodes(); }
int Cluster::gpus_per_node() const {
  return std::min(world_size(), placement().type(0).gpu_count());
}
const ClusterSettings& Cluster::settings() const { return data_->settings; }
const std::vector<std::string>& Cluster::warnings() const { return data_->warnings; }
const std::string& Cluster::gpu_name() const { return placement().type(0).gpu.name; }
Bytes Cluster::gpu_memory() const { return placement().type(0).gpu.memory; }
Bytes Cluster::gpu_context(int type) const {
  const Constants& constants = placement().range(type).constants;
  const double unused_kernels = data_->loads_kernels_eagerly ? constants.eager_loading_mib : 0;
  return std::llround(constants.context_mib + unused_kernels) * MiB;
}
const Placement& Cluster::placement() const { return data_->placement; }

bool Cluster::operator==(const Cluster& other) const {
  // A document may name other files, relative to its own.
  const auto sources = [](const ClusterSettings& of) {
    const auto file = [](const Value& document) {
      return document.where().source ? *document.where().source : "";
    };
    return std::pair(file(of.machine), file(of.gpu));
  };
  return settings() == other.settings() && sources(settings()) == sources(other.settings()) &&
         data_->loads_kernels_eagerly == other.data_->loads_kernels_eagerly;
}

std::string Cluster::describe() const {
  std::string text;
  for (int type = 0; type < placement().types(); ++type) {
    text += fmt::format("{}{} x {}", type == 0 ? "" : " + ", ranks_of_type(placement(), type),
                        placement().type(type).gpu.name);
  }
  if (nodes() == 1) return text;
  const Fabric& network = placement().machine().network;
  if (nodes() <= network.nvlink_domain) return fmt::format("{} ({} nodes, nvlink)", text, nodes());
  const NodeType& node = placement().type(0);
  return fmt::format("{} ({} nodes, {} {:g} Gb/s)", text, nodes(), name_of(network.kind),
                     node.nic_gbps * static_cast<double>(node.nics.size()));
}

Bytes Cluster::blas_workspace() const {
  return std::llround(placement().range(0).constants.blas_workspace_mib * MiB);
}

double Cluster::peak_flops(Dtype dtype) const {
  double total = 0;
  for (int type = 0; type < placement().types(); ++type) {
    total += ranks_of_type(placement(), type) * placement().type(type).gpu.peak_flops(dtype);
  }
  return total;
}

}  // namespace shardsim::topology
