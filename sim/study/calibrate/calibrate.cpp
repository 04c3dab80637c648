#include "sim/study/calibrate/calibrate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "sim/study/calibrate/fit.hpp"
#include "sim/topology/cluster.hpp"
#include "sim/topology/machine_document.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// Boost clocks and 16-bit accumulation pass a data sheet's peak, but not by this factor.
constexpr double most_over_peak = 3;
/// Caches and better links beat the built-in time of a large transfer, but not by this factor.
constexpr double most_over_model = 30;
/// A fit that leaves a larger median error has not explained the timings.
constexpr double poor_fit = 0.25;

/// A constant to fit, and how far clusters are expected to differ in it, as a log ratio.
struct Freedom {
  const char* constant;
  double spread;
};
using Freedoms = std::vector<Freedom>;

Freedoms freedoms_of(const Kernel& kernel) {
  switch (kernel.kind) {
    case KernelClass::matmul:
      return {{"matmul_efficiency", 0.5}, {"fp32_matmul_efficiency", 0.5},
              {"fp8_matmul_ratio", 0.5},  {"matmul_us", 0.7},
              {"matmul_ramp", 0.5},       {"matmul_memory_efficiency", 0.2},
              {"unaligned_ratio", 0.7}};
    case KernelClass::attention:
    case KernelClass::attention_backward:
      return {{"attention_efficiency", 0.7},
              {"attention_backward_ratio", 0.5},
              {"attention_ramp", 0.5},
              {"attention_us", 0.7}};
    default:
      return {{"pointwise_efficiency", 0.5},
              {"strided_efficiency", 0.5},
              {"reduction_efficiency", 0.5},
              {"optimizer_efficiency", 0.5}};
  }
}

Freedoms freedoms_of(const BothPasses& both) { return freedoms_of(both.backward); }

Freedoms freedoms_of(const LoneTransfer& lone) {
  if (lone.transfer.kind > TransferKind::send) {
    return {{"pcie_efficiency", 0.7},     {"pageable_ratio", 0.5},
            {"pageable_limit_gb_s", 0.5}, {"host_memory_efficiency", 0.5},
            {"host_stream_ratio", 0.5},   {"core_stream_gb_s", 0.5},
            {"core_adam_gb_s", 0.5}};
  }
  return {{"collective_us", 1},       {"send_us", 1},
          {"ll_hop_us", 0.7},         {"ll128_hop_us", 0.7},
          {"simple_hop_us", 0.7},     {"pipeline_us", 1},
          {"nvlink_efficiency", 0.5}, {"pcie_p2p_efficiency", 1},
          {"staged_efficiency", 1},   {"send_ratio", 0.3},
          {"tree_ratio", 0.3},        {"nvls_ratio", 0.3},
          {"network_efficiency", 1},  {"nic_limit_gb_s", 1},
          {"network_hop_us", 1},      {"network_step_us", 1},
          {"network_peer_us", 1},     {"network_simple_ratio", 0.5}};
}

Freedoms freedoms_of(const Launch& /*launch*/) {
  return {{"python_launch_us", 1}, {"autograd_launch_us", 1}};
}

Freedoms freedoms_of(const WholeStep& /*step*/) {
  return {{"sustained_clock", 0.2},
          {"pointwise_efficiency", 0.15},
          {"python_launch_us", 0.5},
          {"autograd_launch_us", 0.5},
          {"host_op_us", 0.5},
          {"overlap_drag", 0.3},
          {"network_efficiency", 0.5},
          {"staged_efficiency", 0.5},
          {"host_memory_efficiency", 0.5}};
}

std::vector<Knob> knobs_for(const std::vector<Experiment>& experiments,
                            const topology::Constants& constants) {
  std::map<std::string, double> spreads;
  for (const Experiment& experiment : experiments) {
    for (const Timing& timing : experiment.timings) {
      if (timing.is_sustained && std::holds_alternative<Kernel>(timing.work))
        spreads["sustained_clock"] = 0.2;
      for (const Freedom& freedom :
           std::visit([](const auto& work) { return freedoms_of(work); }, timing.work)) {
        spreads[freedom.constant] = std::max(spreads[freedom.constant], freedom.spread);
      }
    }
  }
  std::vector<Knob> knobs;
  for (const auto& [name, spread] : spreads) {
    const double start = constants.*topology::constant_field(name).member;
    if (start > 0) knobs.push_back(knob_for("constants", name, start, spread));
  }
  return knobs;
}

void refuse_impossible(const Experiment& experiment, const topology::Gpu& gpu,
                       const Library& library) {
  constexpr std::string_view remedy =
      "check that the time is in microseconds, that the timer waits for the GPU, and that the "
      "cluster is the one measured";
  const std::vector<double> errors = log_errors(experiment, library);
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const Timing& timing = experiment.timings[i];
    Bytes bytes = 0;
    if (const auto* kernel = std::get_if<Kernel>(&timing.work)) {
      const double rate = static_cast<double>(kernel->flops) * kernel->useful / timing.seconds;
      if (rate > 0 && rate > most_over_peak * gpu.peak_flops(kernel->dtype)) {
        throw InputError(timing.where, "{:g} us is {:.0f} times as fast as the peak of {}; {}",
                         timing.seconds * 1e6, rate / gpu.peak_flops(kernel->dtype), gpu.name,
                         remedy);
      }
      bytes = kernel->bytes;
    } else if (const auto* lone = std::get_if<LoneTransfer>(&timing.work)) {
      bytes = lone->transfer.bytes;
    }
    if (const double gain = std::exp(errors[i]); bytes >= MiB && gain > most_over_model) {
      throw InputError(timing.where,
                       "{:g} us is {:.0f} times as fast as this cluster should be; {}",
                       timing.seconds * 1e6, gain, remedy);
    }
  }
}

std::vector<Calibration::Error> errors_by_kind(const std::vector<Experiment>& experiments,
                                               const Fit::Trial& trial, const Value& before,
                                               const Value& after) {
  std::map<std::string, std::array<std::vector<Weighted>, 2>> kinds;
  for (const Experiment& experiment : experiments) {
    for (const std::size_t side : {0, 1}) {
      const std::vector<double> errors = trial(experiment, side == 0 ? before : after);
      for (std::size_t i = 0; i < errors.size(); ++i) {
        kinds[kind_of(experiment.timings[i])][side].push_back({std::abs(std::expm1(errors[i]))});
      }
    }
  }
  std::vector<Calibration::Error> rows;
  rows.reserve(kinds.size());
  for (const auto& [kind, sides] : kinds) {
    rows.push_back({kind, static_cast<int>(sides[0].size()), quantile(sides[0], 0.5),
                    quantile(sides[1], 0.5)});
  }
  return rows;
}

}  // namespace

Calibration calibrate(const Scenario& cluster, std::vector<Experiment> experiments,
                      const Library& library) {
  const topology::Cluster built(cluster, library);
  if (built.placement().types() > 1) {
    throw InputError(cluster.where("cluster"),
                     "has {} node types, and constants are fitted for one; calibrate each alone",
                     built.placement().types());
  }
  const Value start = topology::machine_document(built.placement().machine());
  for (Experiment& experiment : experiments) {
    ClusterSettings& own = experiment.scenario.cluster;
    own = {.machine = start,
           .nodes = own.nodes,
           .gpus_per_node = own.gpus_per_node,
           .world_size = own.world_size};
    refuse_impossible(experiment, built.placement().type(0).gpu, library);
  }
  const Fit::Trial trial = [&](Experiment experiment, const Value& document) {
    experiment.scenario.cluster.machine = document;
    return log_errors(experiment, library);
  };
  const Fit fit(experiments, knobs_for(experiments, built.placement().range(0).constants), start,
                trial, library);
  const std::vector<double> values = fit.problem().solve(20);

  // Constants that the measurements say nothing about stay out of the file, and so stay current.
  Calibration result{.topology = start};
  const Value fitted = fit.document(values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Knob& knob = fit.knobs()[i];
    const bool moves = std::abs(values[i] / knob.unknown.start - 1) >= 0.002;
    result.changes.push_back(
        {knob.name, knob.unknown.start, moves ? values[i] : knob.unknown.start});
    if (!moves) continue;
    const std::string path = "constants." + knob.name;
    result.topology = result.topology.with(path, *fitted.find_path(path));
  }
  result.errors = errors_by_kind(experiments, trial, start, result.topology);
  for (const Calibration::Error& error : result.errors) {
    if (error.after <= poor_fit) continue;
    result.warnings.push_back(fmt::format(
        "the {} timings are still {:.0f}% off after the fit; check their units and sizes, and "
        "that the cluster is the one measured",
        error.kind, 100 * error.after));
  }
  return result;
}

}  // namespace shardsim::study
