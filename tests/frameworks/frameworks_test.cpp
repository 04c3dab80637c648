// Each framework's memory and traffic against its closed forms. P is the number of parameters
// and N the number of ranks.
#include <map>

#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

using program::Space;

constexpr int N = 8;
constexpr Count layers = 8;
constexpr Count layer = 4 * 1024 * 1024 + 3 * 1024 * 4096 + 2 * 1024;
constexpr Count root = 2 * 4096 * 1024 + 1024;
constexpr Count P = layers * layer + root;

const Value& base() {
  static const Value document = input::parse_yaml(R"(
model: {model_type: llama, hidden_size: 1024, intermediate_size: 4096, num_hidden_layers: 8,
        num_attention_heads: 8, vocab_size: 4096}
cluster: dgx-a100
workload: {seq_len: 16}
)",
                                                  "test");
  return document;
}

/// Bytes a parameter of weights, gradients and optimizer state, buckets aside.
struct Resident {
  double gpu = 0, host = 0, nvme = 0;
};

/// What is live as the second step's optimizer starts.
Resident resident(const analysis::Run& run) {
  const program::Program& program = run.job.program;
  std::map<std::uint32_t, bool> live;
  int updates = 0;
  for (const std::size_t section : {0, 1, 2}) {
    walk(program, program.roles[0].blocks[section], [&](const program::Instruction& instruction) {
      using program::Op;
      updates += instruction.op == Op::phase && instruction.a == index(Phase::optimizer);
      if (updates == 2) return;
      if (instruction.op == Op::alloc) live[instruction.a] = true;
      if (instruction.op == Op::free || instruction.op == Op::move) live[instruction.a] = false;
      if (instruction.op == Op::move) live[instruction.b] = true;
    });
  }
  Resident total;
  for (const auto& [id, is_live] : live) {
    const program::Buffer& buffer = program.buffers[id];
    // Neither the process itself nor a scratch copy of one weight grows with the model.
    if (!is_live || buffer.category == Category::workspace ||
        std::string_view(buffer.label.name) == "gradient scratch")
      continue;
    const double share = ratio(buffer.bytes, P);
    if (buffer.space == Space::nvme) {
      total.nvme += share;
    } else if (buffer.space == Space::pinned || buffer.space == Space::pageable) {
      total.host += share;
    } else if (buffer.category <= Category::optimizer) {
      total.gpu += share;
    }
  }
  return total;
}

Approx about(double value) { return Approx(value).epsilon(0.005).margin(1e-3); }

TEST_CASE("ZeRO keeps the bytes that its stage and offload imply") {
  struct Row {
    int stage;
    const char* offload;
    int accumulation;
    double gpu, host;
  };
  // A rank keeps the gradient of every weight that its partition touches, whole. The first rank's
  // ends in the first layer's down_proj.
  constexpr double touched = 2.0 * (4096 * 1024 + layer - 2 * 1024) / P;
  const Row row = GENERATE_COPY(values<Row>({
      {0, "{}", 1, 16, 0},
      {1, "{}", 1, 2 + 12.0 / N + touched, 0},  // Until they are reduced, the gradients are whole.
      {2, "{}", 1, 2 + 12.0 / N + touched, 0},
      {3, "{}", 1, 16.0 / N, 0},
      {1, "{optimizer: cpu}", 1, 2, 18.0 / N},
      {2, "{optimizer: cpu}", 1, 2, 18.0 / N},
      {2, "{optimizer: cpu}", 2, 2, 20.0 / N},
      {3, "{optimizer: cpu}", 1, 2.0 / N, 18.0 / N},
      {3, "{optimizer: cpu, params: cpu}", 1, 0, 20.0 / N},
  }));
  const char* precision = GENERATE("bf16-mixed", "fp16", "bf16");
  CAPTURE(row.stage, row.offload, row.accumulation, precision);
  const Resident found =
      resident(run(base(), {{"strategy.framework", "deepspeed"},
                            {"strategy.zero_stage", std::to_string(row.stage)},
                            {"strategy.offload", row.offload},
                            {"workload.precision", precision},
                            {"workload.grad_accum", std::to_string(row.accumulation)}}));
  CHECK(found.gpu == about(row.gpu));
  CHECK(found.host == about(row.host));
}

TEST_CASE("stage 1 with bf16 weights and fp32 accumulation holds whole gradients in both") {
  const Resident found = resident(run(
      base(),
      {{"strategy", "{framework: deepspeed, zero_stage: 1, options: {grad_accum_dtype: fp32}}"}}));
  CHECK(found.gpu == about(2 + 2 + 4 + 12.0 / N));
}

TEST_CASE("stage 1 accumulates whole gradients in grad_accum_dtype under offload too") {
  const analysis::Run job =
      run(base(), {{"strategy",
                    "{framework: deepspeed, zero_stage: 1, offload: {optimizer: cpu}, "
                    "options: {grad_accum_dtype: fp32, reduce_bucket_size: 5e6}}"}});
  const engine::MemorySample& peak = job.result.classes[0].phases[index(Phase::backward)].at_peak;
  CHECK(ratio(peak.by_category[index(Category::gradients)], P) == Approx(4).epsilon(0.05));
}

TEST_CASE("a bf16 pipeline in stage 0 shards its optimizer") {
  const Resident found =
      resident(run(base(), {{"strategy", "{framework: deepspeed, zero_stage: 0, pp: 2}"}}));
  CHECK(found.gpu == about((2 + 2 + 2 + 12.0 / (N / 2.0)) / 2));
}

TEST_CASE("stage 0's fused step holds the fp32 gradients twice") {
  const analysis::Summary found =
      summary(base(), {{"strategy", "{framework: deepspeed, zero_stage: 0}"}});
  CHECK(ratio(found.peak_tensor_bytes, P) == about(16 + 4 + 4));
}

TEST_CASE("stage 3's budget counts packed weights as the floats that they pose as") {
  const auto gathered = [](const char* quantize) {
    const analysis::Run job = run(
        base(), {{"workload", fmt::format("{{seq_len: 16, lora: true, quantize: {}}}", quantize)},
                 {"strategy",
                  "{framework: deepspeed, zero_stage: 3, options: {stage3_max_live_parameters: "
                  "2e7, stage3_max_reuse_distance: 0}}"}});
    return job.result.classes[0]
        .phases[index(Phase::forward)]
        .at_peak.by_category[index(Category::gathered)];
  };
  CHECK(ratio(gathered("nf4"), gathered("none")) == Approx(1).epsilon(0.3));
}

TEST_CASE("stage 1 holds whole gradients through backward, and stage 2 does not") {
  const auto gradients = [](const char* stage) {
    const analysis::Run job =
        run(base(),
            {{"strategy",
              fmt::format(
                  "{{framework: deepspeed, zero_stage: {}, options: {{reduce_bucket_size: 5e6}}}}",
                  stage)}});
    const engine::MemorySample& peak = job.result.classes[0].phases[index(Phase::backward)].at_peak;
    return ratio(peak.by_category[index(Category::gradients)], P);
  };
  CHECK(gradients("1") == Approx(2 + 2.0 / N).epsilon(0.05));  // And the partition that it keeps.
  CHECK(gradients("2") < 2.0 / N + 0.2);
}

TEST_CASE("NVMe takes masters, gradients and moments, and each step reads 16 bytes and writes 16") {
  const analysis::Run job = run(
      base(), {{"strategy", "{framework: deepspeed, zero_stage: 3, offload: {optimizer: nvme}}"}});
  CHECK(resident(job).nvme == about(16.0 / N));
  CHECK(ratio(moved(job, TransferKind::nvme_read), P) == about(16.0 / N));
  CHECK(ratio(moved(job, TransferKind::nvme_write), P) == about((12.0 + 4) / N));
}

TEST_CASE("pinning rounds each host buffer up to a power of two") {
  const auto host = [](const char* pin) {
    return summary(base(), {{"strategy",
                             "{framework: deepspeed, zero_stage: 2, offload: {optimizer: cpu}}"},
                            {"strategy.options.pin_memory", pin}})
        .host_tensor_bytes;
  };
  // P/N is 17.8 million: the two fp32 buffers take 128 MiB each and the staging 64 MiB.
  const Bytes scratch = Bytes{N} * 8 * MiB;  // For the largest weight.
  CHECK(ratio(host("false") - scratch, P) == about(18));
  CHECK(ratio(host("true") - scratch, Bytes{N} * 320 * MiB + 8 * P) == about(1));
}

TEST_CASE("the other frameworks keep what their precision implies") {
  struct Row {
    const char *strategy, *precision;
    double gpu, host;
  };
  const Row row = GENERATE(values<Row>({
      {"{framework: ddp}", "bf16-mixed", 16, 0},
      {"{framework: ddp}", "bf16", 8, 0},
      {"{framework: fsdp1}", "bf16-mixed", 16.0 / N, 0},
      {"{framework: fsdp2}", "bf16-mixed", 16.0 / N, 0},
      {"{framework: fsdp2}", "bf16", 8.0 / N, 0},
      {"{framework: fsdp1, sharding: none}", "fp32", 16, 0},
      {"{framework: fsdp1, offload: {params: cpu}}", "bf16-mixed", 0, 16.0 / N},
      {"{framework: fsdp2, offload: {params: cpu}}", "bf16-mixed", 0, 16.0 / N},
      {"{framework: megatron}", "bf16-mixed", 18, 0},
      {"{framework: megatron, zero_stage: 1}", "bf16-mixed", 6 + 12.0 / N, 0},
      {"{framework: megatron, zero_stage: 1}", "fp32", 8 + 8.0 / N, 0},
  }));
  CAPTURE(row.strategy, row.precision);
  const Resident found =
      resident(run(base(), {{"strategy", row.strategy}, {"workload.precision", row.precision}}));
  CHECK(found.gpu == about(row.gpu));
  CHECK(found.host == about(row.host));
}

TEST_CASE("each optimizer keeps its own state") {
  const auto [optimizer, state] =
      GENERATE(table<const char*, double>({{"sgd", 0},
                                           {"sgd-momentum", 4},
                                           {"lion", 4},
                                           {"adam", 8},
                                           {"adadelta", 8},
                                           {"adamw-8bit", 2 + 8.0 / 256},
                                           {"adafactor", 0.0063},
                                           {"paged-adamw", 8}}));
  CAPTURE(optimizer);
  const analysis::Run job =
      run(base(), {{"cluster.world_size", "1"}, {"workload.optimizer", optimizer}});
  CHECK(resident(job).gpu - 8 == about(state));
}

TEST_CASE("foreach needs a copy of all the parameters, the loop three of the largest, fused none") {
  const auto peak = [](const char* implementation) {
    return summary(base(), {{"cluster.world_size", "1"},
                            {"workload.precision", "fp32"},
                            {"workload.optimizer_impl", implementation}})
        .phases[index(Phase::optimizer)]
        ->allocated;
  };
  CHECK(ratio(peak("foreach") - peak("fused"), 4 * P) == Approx(1).epsilon(0.02));
  CHECK(ratio(peak("loop") - peak("fused"), 3 * 4 * 4096 * 1024) == Approx(1).epsilon(0.02));
}

TEST_CASE("DDP holds gradients twice unless they are views of its buckets") {
  const auto peak = [](const char* view) {
    return summary(base(), {{"strategy.options.gradient_as_bucket_view", view}}).peak_tensor_bytes;
  };
  CHECK(ratio(peak("false") - peak("true"), 4 * P) == about(1));
}

TEST_CASE("no_sync reduces once a step instead of once a micro-batch") {
  const auto [framework, kind, size] = GENERATE(
      table<const char*, TransferKind, Bytes>({{"ddp", TransferKind::all_reduce, 4},
                                               {"fsdp1", TransferKind::reduce_scatter, 2},
                                               {"fsdp2", TransferKind::reduce_scatter, 4}}));
  for (const bool skips : {true, false}) {
    const analysis::Run job = run(base(), {{"strategy.framework", framework},
                                           {"workload.grad_accum", "3"},
                                           {"strategy.no_sync", skips ? "true" : "false"}});
    CHECK(moved(job, kind) == (skips ? 1 : 3) * size * P);
  }
}

TEST_CASE("FSDP gathers layers twice when fully sharded, and the root once") {
  const std::string framework = GENERATE("fsdp1", "fsdp2");
  const auto gathered = [&](const char* sharding) {
    return moved(run(base(), {{"strategy.framework", framework}, {"strategy.sharding", sharding}}),
                 TransferKind::all_gather);
  };
  CHECK(gathered("full") == 2 * (2 * layers * layer + root));
  CHECK(gathered("grad_op") == 2 * P);
  CHECK(gathered("none") == 0);
}

TEST_CASE("hybrid sharding shards within a node and all-reduces the shards between nodes") {
  const analysis::Run job = run(base(), {{"cluster.nodes", "4"},
                                         {"strategy.framework", GENERATE("fsdp1", "fsdp2")},
                                         {"strategy.reduce_dtype", "bf16"},
                                         {"strategy.sharding", "hybrid"}});
  CHECK(resident(job).gpu == about(16.0 / N));
  CHECK(moved(job, TransferKind::all_reduce) == 2 * P / N + 4);  // And the gradient norm.
}

TEST_CASE("FSDP1's rate limiter bounds the gathers that a leading host holds") {
  const auto reserved = [](const char* limit) {
    return summary(base(), {{"strategy.framework", "fsdp1"},
                            {"workload.seq_len", "32768"},
                            {"workload.mode", "eval"},
                            {"strategy.options.limit_all_gathers", limit}})
        .peaks.reserved;
  };
  // Unlimited, all eight layers are gathered before the first has run; limited, two or three.
  CHECK(ratio(reserved("false") - reserved("true"), 2 * layer) >= 4);
}

TEST_CASE("without wrapping FSDP gathers the whole model at once") {
  const analysis::Run job =
      run(base(), {{"strategy", "{framework: fsdp1, wrap: none}"}, {"workload.precision", "bf16"}});
  const engine::MemorySample& peak = job.result.classes[0].phases[index(Phase::forward)].at_peak;
  CHECK(ratio(peak.by_category[index(Category::gathered)], 2 * P) == Approx(1).epsilon(0.01));
}

TEST_CASE("ZeRO-3 gathers again in backward whatever lies beyond the reuse distance") {
  const auto gathered = [](const char* distance) {
    return ratio(moved(run(base(), {{"strategy", "{framework: deepspeed, zero_stage: 3}"},
                                    {"strategy.options.stage3_prefetch_bucket_size", "0"},
                                    {"strategy.options.stage3_max_reuse_distance", distance}}),
                       TransferKind::all_gather),
                 2 * P);
  };
  CHECK(gathered("0") == about(2));
  CHECK(gathered("1e12") == about(1));
  // The way out and back to a parameter passes everything after it twice.
  CHECK(gathered(std::to_string(P).c_str()) == Approx(1.5).epsilon(0.03));
}

TEST_CASE("ZeRO-3's look-ahead stops at max_live") {
  const Count most = GENERATE(20'000'000, 60'000'000);
  const analysis::Run job =
      run(base(), {{"strategy", "{framework: deepspeed, zero_stage: 3}"},
                   {"workload.mode", "eval"},
                   {"strategy.options.stage3_prefetch_bucket_size", "1e7"},
                   {"strategy.options.stage3_max_live_parameters", std::to_string(most)}});
  const engine::MemorySample& peak = job.result.classes[0].phases[index(Phase::eval)].at_peak;
  const Count live = peak.by_category[index(Category::gathered)] / 2;
  CHECK(live >= most);
  CHECK(live <= most + 20'000'000);  // One tensor of overshoot, and one bucket being copied out.
}

TEST_CASE("hpZ keeps a second shard and makes a step across nodes faster") {
  const Value wide = with(
      base(), {{"cluster.nodes", "4"},
               {"cluster.network", "{kind: ethernet, gbps_per_node: 1}"},
               {"strategy",
                "{framework: deepspeed, zero_stage: 3, options: {stage3_max_reuse_distance: 0}}"},
               {"strategy.options.stage3_prefetch_bucket_size", "0"}});
  const analysis::Run job = run(wide, {{"strategy.options.zero_hpz_partition_size", "8"}});
  CHECK(resident(job).gpu == about(16.0 / 32 + 2.0 / 8));
  // Two of the three trips over the network remain.
  CHECK(analysis::summarize(job).step_time_s / summary(wide).step_time_s ==
        Approx(2.0 / 3).epsilon(0.2));
}

TEST_CASE("each way of loading costs the GPU and the host what it must") {
  const auto load = [](const char* framework, const char* init) {
    const analysis::Summary job = summary(base(), {{"strategy.framework", framework},
                                                   {"strategy.init", init},
                                                   {"workload.precision", "fp32"}});
    return std::pair{ratio(job.phases[index(Phase::init)]->allocated, 4 * P),
                     ratio(job.host_tensor_bytes, 4 * P)};
  };
  const double shards = 1.0 / N, unit = ratio(layer, P);
  CHECK(load("fsdp2", "sharded").first == Approx(shards).epsilon(0.1));
  CHECK(load("fsdp2", "sharded").second == 0);
  CHECK(load("fsdp1", "rank0").second == about(1));
  CHECK(load("fsdp1", "full").second == about(N));
  CHECK(load("fsdp1", "full").first == Approx(shards * 8 * unit + 2 * unit).epsilon(0.03));
  CHECK(load("fsdp1", "device").first == Approx(1 + unit).epsilon(0.02));
}

TEST_CASE("kept logits exist twice on every GPU, unless they are moved off in time") {
  const Value evaluated = with(base(), {{"workload.precision", "fp32"},
                                        {"workload.seq_len", "512"},
                                        {"workload.eval", "{samples: 160, keep_logits: true}"}});
  const auto peak = [&](Settings settings) {
    return summary(evaluated, settings).phases[index(Phase::eval)]->allocated;
  };
  const Bytes without = peak({{"workload.eval.keep_logits", "false"}});
  const Bytes logits = Bytes{160} * 512 * 4096 * 4;
  CHECK(ratio(peak({}) - without, 2 * logits) == Approx(1).epsilon(0.03));
  CHECK(ratio(peak({{"workload.eval.accumulation_steps", "5"}}) - without, 2 * logits / 4) ==
        Approx(1).epsilon(0.06));
  CHECK(ratio(summary(evaluated, {{"workload.eval.accumulation_steps", "5"}}).host_tensor_bytes,
              N * 2 * logits) == about(1));
}

TEST_CASE("a full state dict lands on every GPU, on every rank's host, or on one") {
  // FSDP1 also keeps each unit's flat parameter on the host, beside its clones.
  const auto [framework, copies] = GENERATE(table<const char*, int>({{"fsdp1", 2}, {"fsdp2", 1}}));
  const Value sharded = with(base(), {{"strategy.framework", framework}});
  const auto saved = [&](const char* save) { return summary(sharded, {{"workload.save", save}}); };
  const analysis::Summary on_gpu = saved("{to_cpu: false, rank0_only: false}");
  CHECK(ratio(on_gpu.phases[index(Phase::save)]->allocated, P) >= 4 + 12.0 / N);
  CHECK(ratio(saved("{to_cpu: true, rank0_only: false}").host_tensor_bytes, 4 * P) ==
        about(N * copies));
  CHECK(ratio(saved("{to_cpu: true, rank0_only: true}").host_tensor_bytes, 4 * P) == about(copies));
  CHECK(ratio(saved("{to_cpu: true, rank0_only: true, optimizer: true}").host_tensor_bytes,
              4 * P) == about(copies + 2));
}

TEST_CASE("what a framework rejects is refused, with the key and a remedy") {
  const auto [strategy, key, remedy] = GENERATE(table<const char*, const char*, const char*>({
      {"{framework: single}", "strategy.framework", "use ddp"},
      {"{framework: ddp, offload: {optimizer: cpu}}", "strategy.offload.optimizer", "fsdp1"},
      {"{framework: fsdp1, offload: {params: nvme}}", "strategy.offload.params", "zero_stage 3"},
      {"{framework: fsdp2, offload: {optimizer: cpu}}", "strategy.offload.optimizer",
       "params to cpu"},
      {"{framework: deepspeed, zero_stage: 2, offload: {params: cpu}}", "strategy.offload.params",
       "zero_stage to 3"},
      {"{framework: deepspeed, zero_stage: 2, offload: {optimizer: nvme}}",
       "strategy.offload.optimizer", "stage 3"},
      {"{framework: deepspeed, zero_stage: 2, no_sync: true}", "strategy.no_sync", "stage 1"},
      {"{framework: deepspeed, zero_stage: 3, pp: 2}", "strategy.pp", "zero_stage 0 or 1"},
      {"{framework: megatron, zero_stage: 2}", "strategy.zero_stage", "distributed optimizer"},
      {"{framework: fsdp1, tp: 2}", "strategy.tp", "megatron"},
      {"{framework: megatron, tp: 3}", "strategy.tp", "tp=2 or 4"},
      {"{framework: megatron, pp: 2, virtual_stages: 2}", "workload.grad_accum", "try 2"},
  }));
  CHECK_THROWS_WITH(run(base(), {{"strategy", strategy}}), mentions(key) && mentions(remedy));
}

}  // namespace
}  // namespace shardsim::test
