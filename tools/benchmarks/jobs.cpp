#include "tools/benchmarks/jobs.hpp"

#include <benchmark/benchmark.h>

#include "sim/api/job.hpp"
#include "sim/input/library.hpp"
#include "sim/input/yaml.hpp"
#include "sim/report/json.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/store/atomic_file.hpp"
#include "sim/store/run_file.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::benchmarks {
namespace {

Value on_a100(const char* model, int ranks, const std::string& workload,
              const std::string& strategy) {
  return input::parse_yaml(fmt::format(
      "{{model: {}, cluster: {{machine: dgx-a100, world_size: {}}}, workload: {{{}}}, strategy: "
      "{{{}}}}}",
      model, ranks, workload, strategy));
}

Value under_megatron(const char* model, int ranks, int stages, int length, int micro_batches) {
  return on_a100(
      model, ranks,
      fmt::format("seq_len: {}, grad_accum: {}, kernels: fused", length, micro_batches),
      fmt::format("framework: megatron, zero_stage: 1, tp: 8, sequence_parallel: true, pp: {}",
                  stages));
}

void sweep(const Value& scenario, const Value::Map& vary, api::SweepOptions options) {
  options.on_row = [](const std::string& row) {
    if (row.find("\"error\":") != std::string::npos) throw std::runtime_error(row);
  };
  api::run_sweep(study::Sweep({{.document = scenario}, input::standard_library()}, vary),
                 input::standard_library(), options);
}

}  // namespace

Value fsdp_7b(int ranks) {
  return on_a100("llama-2-7b", ranks, "seq_len: 4096", "framework: fsdp2");
}

Value fsdp_70b(int ranks) {
  return on_a100("llama-2-70b", ranks, "seq_len: 4096, checkpointing: full", "framework: fsdp2");
}

Value megatron_70b(int micro_batches) {
  return under_megatron("llama-2-70b", 512, 4, 4096, micro_batches);
}

Value megatron_175b() { return under_megatron("gpt-3-175b", 4096, 8, 2048, 32); }

Value deep_7b(int layers) {
  const Value model =
      input::standard_library().resolve(PresetKind::model, Value::text("llama-2-7b"));
  return fsdp_7b(8).with("model", model.with("num_hidden_layers", Value::integer(layers)));
}

Value uneven_zero3(int ranks) {
  Value::List stragglers;
  for (int rank = 0; rank < ranks; ++rank) {
    // Spread over 1 to 1.2 in no order, as the prime 7,919 divides no count of ranks.
    const double slowdown = 1 + 0.2 * (rank * 7919 % ranks) / ranks;
    stragglers.push_back(
        Value::map({{"rank", Value::integer(rank)}, {"slowdown", Value::real(slowdown)}}));
  }
  return on_a100("llama-2-7b", ranks, "seq_len: 4096",
                 "framework: deepspeed, zero_stage: 3, offload: {optimizer: cpu, params: cpu}")
      .with(keys::stragglers, Value::list(std::move(stragglers)));
}

Value tuning_7b(const std::string& objective) {
  return on_a100("llama-2-7b", 8, "seq_len: 2048, lora: {rank: 16}, " + objective,
                 "framework: fsdp2");
}

Value small_llama(const std::string& file) {
  return fsdp_7b(8)
      .with("model", input::read_yaml(SHARDSIM_ROOT "/tests/fixtures/graphs/" + file))
      .with(keys::seq_len, Value::integer(2048));
}

Value generation(int ranks, int new_tokens) {
  return input::parse_yaml(
      fmt::format("{{model: llama-3-8b, cluster: {{machine: dgx-h100, world_size: {}}}, workload: "
                  "{{mode: generate, "
                  "new_tokens: {}, seq_len: 512, precision: bf16}}}}",
                  ranks, new_tokens));
}

Value long_pipeline() {
  return input::parse_yaml(
      "{model: llama-3-70b, cluster: {machine: dgx-h100, nodes: 8}, workload: {grad_accum: 65536}, "
      "strategy: {framework: megatron, tp: 8, pp: 8}}");
}

Value varying_lengths() {
  return input::parse_yaml(
      "{model: llama-3.2-1b, cluster: {machine: dgx-h100, world_size: 1}, "
      "workload: {seq_len: {min: 128, max: 4096}, steps: 1000}}");
}

void sweep_lengths(const Value& scenario, int points, int threads) {
  const Count longest = scenario.at("workload").at("seq_len").as_count(1, 1 << 20);
  const std::string range = fmt::format("{}..{}:8", longest - Count{8} * (points - 1), longest);
  sweep(scenario, {{keys::seq_len, Value::text(range)}}, {.jobs = threads});
}

void sweep_small(int points, const std::string& hdf5) {
  sweep(input::parse_yaml("{model: mnist, cluster: {machine: dgx-a100, world_size: 1}}"),
        {{keys::micro_batch, Value::text(fmt::format("1..{}", points / 100))},
         {keys::cpu_cores, Value::text("1..100")}},
        {.files = {.hdf5 = hdf5}, .jobs = 1});
}

void sweep_nodes(const Value& scenario, int points) {
  sweep(scenario.without(keys::world_size),
        {{keys::nodes, Value::text(fmt::format("1..{}", points))}}, {.jobs = 1});
}

void advise(const Value& scenario) {
  if (api::Job({.document = scenario}, input::standard_library()).advise().cut_short)
    throw std::runtime_error("the search was cut short");
}

void plan_32b() {
  const api::Job job({.document = input::parse_yaml(
                          "{model: qwen3-32b, workload: {seq_len: 4096, global_batch: 1024}}")},
                     input::standard_library());
  const Value request = input::parse_yaml("{tokens: 200B, machines: [dgx-h100], max_gpus: 512}");
  benchmark::DoNotOptimize(job.plan(request, {}, {}, [](std::size_t, std::size_t) {}));
}

void run_once(const Value& scenario, bool fold, const std::string& hdf5) {
  const analysis::Run run = study::evaluate(scenario, input::standard_library(),
                                            {.fold = fold, .timelines = !hdf5.empty()});
  const analysis::Summary summary = analysis::summarize(run);
  if (!hdf5.empty()) store::write_file(hdf5, store::run_image(run, summary));
  benchmark::DoNotOptimize(report::to_json(to_value(summary), true));
}

}  // namespace shardsim::benchmarks
