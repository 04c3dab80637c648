// Fits the constants that micro-benchmarks give. A constant is shared by all hardware unless it has
// a physical reason to differ, and then each scope is tied to the one above it.
#include "sim/study/calibrate/benchmarks.hpp"

#include <cmath>
#include <map>

#include "sim/input/library.hpp"
#include "tools/fit/fits.hpp"

namespace shardsim::fit {
namespace {

using study::Experiment;
using study::Timing;

/// Below this a kernel's time is mostly its launch, which the benchmarks count differently.
constexpr double short_kernel = 20e-6;

bool is_matmul(const Timing& timing) { return kind_of(timing) == "matmul"; }
bool is_attention(const Timing& timing) { return !is_matmul(timing); }

template <Dtype... Dtypes>
bool is_matmul_in(const Timing& timing) {
  return is_matmul(timing) && ((std::get<Kernel>(timing.work).dtype == Dtypes) || ...);
}

/// Fits, writes the file, and prints the errors by kind of timing and by experiment.
void run(const std::vector<Experiment>& experiments, const Knobs& knobs, const std::string& folder,
         const std::string& file, const std::string& comment) {
  const study::Fit fit = knobs.fit(file);
  const Value document = fit.document(fit.problem().solve(30));
  write_constants(folder, file, comment, document);

  std::map<std::string, std::vector<study::Weighted>> rows;
  for (const Experiment& experiment : experiments) {
    const std::vector<double> errors = log_errors(experiment, Overlay(file, document));
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const Timing& timing = experiment.timings[i];
      if (is_matmul(timing) && timing.seconds <= short_kernel) continue;
      for (const std::string& row : {std::string("all"), "all " + kind_of(timing),
                                     "on " + experiment.source + " " + kind_of(timing)}) {
        rows[row].push_back({std::expm1(errors[i])});
      }
    }
  }
  fmt::print("{:<52}{:>6}{:>9}{:>9}{:>9}\n", "", "rows", "bias", "median", "p90");
  for (auto& [name, errors] : rows) {
    const double bias = quantile(errors, 0.5);
    for (study::Weighted& error : errors) error.value = std::abs(error.value);
    fmt::print("{:<52}{:>6}{:>+8.1f}%{:>8.1f}%{:>8.1f}%\n", name, errors.size(), 100 * bias,
               100 * quantile(errors, 0.5), 100 * quantile(errors, 0.9));
  }
}

}  // namespace

void fit_kernels(const std::string& table, const std::string& folder) {
  std::vector<Experiment> experiments =
      study::read_kernel_benchmarks(table, input::standard_library());
  for (Experiment& experiment : experiments) {
    for (Timing& timing : experiment.timings)
      timing.weight = timing.seconds <= short_kernel ? 0.3 : 1;
  }
  Knobs knobs(experiments);
  knobs.add("matmul_efficiency", {.all = 0.5, .architecture = 0.2, .gpu = 0.3},
            is_matmul_in<Dtype::fp16, Dtype::bf16>);
  knobs.add("fp32_matmul_efficiency", {.all = 0.5, .architecture = 0.2, .gpu = 0.2},
            is_matmul_in<Dtype::fp32>);
  knobs.add("fp8_matmul_ratio", {.all = 0.5, .architecture = 0.2}, is_matmul_in<Dtype::fp8>);
  knobs.add("matmul_us", {.all = 1, .architecture = 0.3}, is_matmul);
  knobs.add("matmul_ramp", {.all = 1, .architecture = 0.4}, is_matmul);
  knobs.add("medium_tile_ratio", {.all = 0.3}, is_matmul);
  knobs.add("small_tile_ratio", {.all = 0.5, .architecture = 0.2}, is_matmul);
  knobs.add("wave_quantization", {.all = 0.5, .architecture = 0.3}, is_matmul);
  knobs.add("matmul_memory_efficiency", {.all = 0.2, .architecture = 0.05}, is_matmul);
  knobs.add("attention_us", {.all = 1}, is_attention);
  knobs.add("attention_ramp", {.all = 1, .architecture = 0.5}, is_attention);
  knobs.add("softmax_depth", {.all = 1, .architecture = 0.5}, is_attention);
  knobs.add("attention_efficiency", {.architecture = 0.3, .gpu = 0.1}, is_attention);
  knobs.add("attention_backward_ratio", {.all = 0.3, .architecture = 0.1}, is_attention);
  knobs.add("tuned_attention_ratio", {.architecture = 0.2}, is_attention);
  knobs.add("tuned_attention_backward_ratio", {.architecture = 0.2}, is_attention);
  run(experiments, knobs, folder, "kernels",
      "# Kernel constants, fitted to matmul and attention timings published by aiconfigurator, "
      "NeuSight,\n"
      "# SimuMax, DeepBench, Vidur, FlashAttention, Azure's AI benchmarking guide, "
      "mag-/gpu_benchmark,\n"
      "# gpu-mode/ring-attention and gau-nernst/learn-cuda. base.yaml defines them.\n");
}

void fit_collectives(const std::string& table, const std::string& folder) {
  std::vector<Experiment> experiments =
      study::read_collective_benchmarks(table, input::standard_library());
  for (Experiment& experiment : experiments) {
    for (Timing& timing : experiment.timings) {
      // Training spends its time in large messages, and most rows are small ones.
      timing.weight = std::get<study::LoneTransfer>(timing.work).transfer.bytes < 4 * MiB ? 0.3 : 1;
    }
  }
  Knobs knobs(experiments);
  for (const char* name : {"collective_us", "send_us", "ll_hop_us", "pipeline_us"})
    knobs.add(name, {.all = 1, .architecture = 0.3});
  for (const char* name :
       {"ll128_hop_us", "simple_hop_us", "pcie_hop_ratio", "ll_ratio", "ll128_ratio", "nvls_us",
        "pcie_p2p_efficiency", "staged_efficiency", "send_ratio", "tree_ratio"}) {
    knobs.add(name, {.all = 0.5});
  }
  knobs.add("nvlink_efficiency", {.all = 0.3, .architecture = 0.1});
  knobs.add("nvls_ratio", {.architecture = 0.3});
  knobs.add("network_efficiency", {.network = 0.05});
  for (const char* name : {"network_hop_us", "network_step_us", "network_peer_us",
                           "network_simple_ratio", "network_ll_ratio", "network_ll128_ratio"}) {
    knobs.add(name, {.network = 0.5});
  }
  run(experiments, knobs, folder, "collectives",
      "# Collective constants, fitted to nccl-tests results published by aiconfigurator, DFCCL, "
      "ALCF, Vidur,\n"
      "# AWS, Azure, Google Cloud, Oracle, CoreWeave and others. base.yaml defines them.\n");
}

}  // namespace shardsim::fit
