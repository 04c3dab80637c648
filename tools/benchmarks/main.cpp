// The figures of docs/performance.md. Each benchmark's label gives its target.
#include <filesystem>

#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <unistd.h>

#include "sim/base/heap.hpp"
#include "tools/benchmarks/jobs.hpp"
#include "tools/benchmarks/measure.hpp"

namespace shardsim::benchmarks {
namespace {

using benchmark::State;
using Work = std::function<void()>;

/// `round` measures once, sets its counters, and gives the seconds to report.
void add(const char* name, const char* target, const std::function<double(State&)>& round) {
  const auto run = [=](State& state) {
    try {
      while (state.KeepRunning()) state.SetIterationTime(round(state));
      state.SetLabel(target);
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
    }
  };
  benchmark::RegisterBenchmark(name, run)->UseManualTime()->Iterations(1)->Unit(
      benchmark::kMillisecond);
}

/// The hold is timed on both sides of the work, since a shared machine's pace drifts.
void add_cost(const char* name, const char* target, int points, const Work& work) {
  add(name, target, [=](State& state) {
    const double before = hold_seconds();
    const Cost cost = measure(work);
    const double hold = (before + hold_seconds()) / 2;
    state.counters["holds"] = cost.cpu_s / points / hold;
    state.counters["hold_ns"] = hold * 1e9;
    state.counters["peak_MiB"] = cost.peak_mib;
    return cost.cpu_s / points;
  });
}

void add_sweep(const char* name, const char* target, int points, const Value& scenario) {
  add_cost(name, target, points, [=] { sweep_lengths(scenario, points); });
}

/// Compares `work` at `size` and at ten times that.
void add_tenfold(const char* name, int size, const std::function<void(int)>& work) {
  add(name, "at most 12 each", [=](State& state) {
    const Cost small = measure([&] { work(size); }), large = measure([&] { work(10 * size); });
    state.counters["time_ratio"] = large.cpu_s / small.cpu_s;
    state.counters["memory_ratio"] = large.peak_mib / small.peak_mib;
    state.counters["peak_MiB"] = large.peak_mib;
    return large.cpu_s;
  });
}

double time_llm_analysis(State& state) {
  const auto seconds =
      printed_by("python3 \"" SHARDSIM_ROOT "/tools/benchmarks/time_llm_analysis.py\"");
  if (!seconds) throw std::runtime_error("python3 lacks llm-analysis");
  state.counters["holds"] = *seconds / hold_seconds();
  return *seconds;
}

void add_costs() {
  add("hold", "", [](State& state) {
    const double hold = hold_seconds();
    state.counters["hold_ns"] = hold * 1e9;
    return hold;
  });
  add_sweep("point/7b_fsdp2_8", "at most 25k", 128, fsdp_7b(8));
  add("point/7b_llm_analysis", "a formula, for comparison", time_llm_analysis);
  add_sweep("point/70b_megatron_512", "at most 250k", 16, megatron_70b(32));
  add_sweep("point/175b_megatron_4096", "at most 350k", 16, megatron_175b());
  add_sweep("point/70b_fsdp2_131072", "at most 500k, 300 MiB", 4, fsdp_70b(131'072));
  add_cost("run/7b_fsdp2_1024_no_fold", "at most 100M, 1 GiB", 1,
           [] { run_once(fsdp_7b(1024), false); });
  add_cost("point/7b_fsdp2_by_nodes", "", 64, [] { sweep_nodes(fsdp_7b(8), 64); });
  add_sweep("point/7b_dpo", "", 64, tuning_7b("objective: dpo"));
  add_sweep("point/7b_grpo", "", 32, tuning_7b("objective: grpo, rollout: {prompt_len: 512}"));
  add_sweep("point/small_native", "", 128, small_llama("llama-config.json"));
  add_sweep("point/small_traced", "", 128, small_llama("llama.json"));
  add_cost("run/generate_5120", "at most 3M, 100 MiB", 1,
           [] { run_once(generation(1, 5120), true); });
  add_cost("run/pipeline_65536", "at most 300M", 1, [] { run_once(long_pipeline(), true); });
  add_cost("run/varying_lengths", "at most 150 MiB", 1, [] { run_once(varying_lengths(), true); });
  add_cost("advise/generate_2048", "at most 40M", 1, [] { advise(generation(8, 2048)); });
  add_cost("plan/32b_512", "at most 100M", 1, plan_32b);
}

void add_scaling(const std::string& file) {
  add_tenfold("tenfold/layers_32", 32, [](int layers) { sweep_lengths(deep_7b(layers), 32); });
  add_tenfold("tenfold/micro_batches_32", 32,
              [](int count) { sweep_lengths(megatron_70b(count), 8); });
  add_tenfold("tenfold/ranks_12800", 12'800, [](int ranks) { sweep_lengths(fsdp_70b(ranks), 4); });
  add_tenfold("tenfold/ranks_64_no_fold", 64, [](int ranks) { run_once(fsdp_7b(ranks), false); });
  add_tenfold("tenfold/ranks_64_uneven_zero3", 64,
              [](int ranks) { run_once(uneven_zero3(ranks), true); });
  add_tenfold("tenfold/points_10000", 10'000, [=](int points) { sweep_small(points, file); });

  add("two_threads", "at least 1.8", [](State& state) {
    const auto wall_s = [](int threads) {
      return measure([=] { sweep_lengths(fsdp_7b(8), 500, threads); }).wall_s;
    };
    const double one = wall_s(1), two = wall_s(2);
    state.counters["speedup"] = one / two;
    return two;
  });
  add("hdf5_16384", "under 1 s and 20 MiB, simulation included", [=](State& state) {
    const Cost cost = measure([&] { run_once(fsdp_70b(16'384), true, file); });
    state.counters["file_MiB"] = static_cast<double>(std::filesystem::file_size(file)) / (1 << 20);
    return cost.cpu_s;
  });
}

}  // namespace
}  // namespace shardsim::benchmarks

int main(int argc, char** argv) {
  shardsim::retain_freed_memory();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const std::filesystem::path file =
      std::filesystem::temp_directory_path() / fmt::format("shardsim-benchmark-{}.h5", getpid());
  shardsim::benchmarks::add_costs();
  shardsim::benchmarks::add_scaling(file);
  benchmark::RunSpecifiedBenchmarks();
  std::filesystem::remove(file);
}
