#include "sim/analysis/summary.hpp"

#include <numeric>

#include "sim/analysis/failure.hpp"
#include "sim/analysis/step.hpp"
#include "sim/analysis/verdict.hpp"
#include "tests/analysis/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::analysis {
namespace {

using test::simulate_job;

Summary summary_of(const std::string& yaml) { return summarize(simulate_job(yaml)); }

Bytes sum(const engine::Breakdown& parts) {
  return std::accumulate(parts.begin(), parts.end(), Bytes{0});
}

std::string varied_job() {
  return "cluster: {machine: dgx-a100, nodes: 2, stragglers: [{rank: 11, slowdown: 1.5}]}\n" +
         std::string(GENERATE(
             "workload: {seq_len: 512}\nstrategy: {framework: ddp}",
             "workload: {seq_len: {min: 64, max: 512}, steps: 5}\nstrategy: {framework: fsdp2}",
             "workload: {seq_len: 512, optimizer: paged-adamw}\nstrategy: {framework: fsdp1}",
             "workload: {seq_len: 512}\n"
             "strategy: {framework: deepspeed, zero_stage: 3, offload: {optimizer: nvme}}",
             "workload: {seq_len: 512, grad_accum: 4}\n"
             "strategy: {framework: megatron, tp: 2, pp: 4}",
             "model: llama-2-70b\nworkload: {seq_len: 512}\nstrategy: {framework: ddp}"));
}

TEST_CASE("the parts of memory and of the step add up") {
  const Summary summary = summary_of(varied_job());
  const MemoryParts& memory = summary.memory;
  CHECK(sum(memory.tensors) + memory.fragmentation + memory.context + memory.communicators +
            memory.paged ==
        summary.peaks.device);

  const StepTime& time = summary.time;
  CHECK(time.compute + time.communication() + time.offload() + time.idle() ==
        Approx(summary.step_time_s).epsilon(1e-9));
  double path = 0;
  for (const Stall& stall : critical_path(time)) path += stall.seconds;
  CHECK(path == Approx(summary.step_time_s).epsilon(1e-9));
}

TEST_CASE("folding and timelines change nothing in a summary but its counters") {
  const std::string job = varied_job();
  const auto text = [&job](const RunOptions& options) {
    return to_value(summarize(simulate_job(job, options))).without("stats").to_string();
  };
  CHECK(text({}) == text({.fold = false, .timelines = true}));
}

TEST_CASE("the step is told from the straggler's side") {
  const Summary summary = summary_of(
      "cluster: {machine: dgx-a100, stragglers: [{rank: 5, slowdown: 2}]}\n"
      "workload: {seq_len: 4096}");
  CHECK(summary.time.rank == 5);
  CHECK(to_value(summary).at("stats").at("split_by").to_string() == R"(["stragglers"])");
}

TEST_CASE("fixed lengths report the last step, and varying ones all the steady steps") {
  const auto reported = [](const char* lengths) {
    return reported_sections(simulate_job(fmt::format(
        "cluster: {{gpu: L4-24GB, world_size: 1}}\nworkload: {{seq_len: {}, steps: 6}}", lengths)));
  };
  CHECK(reported("{min: 64, max: 512}").size() == 5);
  CHECK(reported("512") == std::vector{reported("{min: 64, max: 512}").back()});
}

TEST_CASE("a job is marginal within the margin of any device, whatever its cache does") {
  const auto verdict = [](Summary summary) {
    summary.capacity = 100 * GiB;
    judge(summary, {.gpu = 0.05, .host = 0.1, .nvme = 0.2});
    return summary.verdict;
  };
  CHECK(verdict({.spare = 5 * GiB}) == Verdict::fits);
  CHECK(verdict({.spare = 5 * GiB - 1}) == Verdict::marginal);
  CHECK(verdict({.spare = 50 * GiB, .retries = 1}) == Verdict::fits);
  CHECK(verdict({.spare = 50 * GiB, .host = {90, 100}}) == Verdict::fits);
  CHECK(verdict({.spare = 50 * GiB, .host = {91, 100}}) == Verdict::marginal);
  CHECK(verdict({.spare = 50 * GiB, .host = {91, std::nullopt}}) == Verdict::fits);
  CHECK(verdict({.spare = 50 * GiB, .nvme = {81, 100}}) == Verdict::marginal);
}

TEST_CASE("headroom under a memory fraction is what the fraction leaves") {
  const engine::ClassResult ranks{
      .capacity = 80 * GiB, .context = GiB, .peak_reserved = 30 * GiB, .peak_device = 31 * GiB};
  CHECK(headroom(ranks, {}) == 49 * GiB);
  CHECK(headroom(ranks, {.per_process_memory_fraction = 0.5}) == 10 * GiB);
}

TEST_CASE("each device has its own verdict") {
  const auto offloaded = [](const char* limits) {
    return summary_of(fmt::format(
        "model: llama-2-7b\ncluster: {{machine: dgx-a100, {}}}\nworkload: {{seq_len: 512}}\n"
        "strategy: {{framework: deepspeed, zero_stage: 3, offload: {{optimizer: nvme}}}}",
        limits));
  };
  const Summary small_disk = offloaded("nvme: {capacity: 10 GiB}");
  CHECK(small_disk.oom->device == Device::nvme);
  CHECK(small_disk.nvme.verdict == Verdict::fails);
  CHECK(small_disk.host.verdict == Verdict::fits);
  CHECK(small_disk.gpu_verdict == Verdict::fits);

  const Summary small_host = offloaded("host_memory: 8 GiB");
  CHECK(small_host.oom->device == Device::host);
  CHECK(small_host.host.verdict == Verdict::fails);
  CHECK(small_host.nvme.verdict == Verdict::fits);
}

TEST_CASE("more GPUs are said not to help exactly where 64 times as many do not") {
  const auto [settings, hopeless] = GENERATE(table<const char*, bool>({
      {"workload: {seq_len: 128}\nstrategy: {framework: ddp}", true},
      {"workload: {seq_len: 128}\nstrategy: {framework: fsdp2}", false},
      {"workload: {seq_len: 128}\nstrategy: {framework: deepspeed, zero_stage: 3}", false},
      {"workload: {seq_len: 128}\nstrategy: {framework: deepspeed, zero_stage: 1}", true},
      {"workload: {seq_len: 128}\nstrategy: {framework: fsdp1, init: device}", true},
      {"workload: {seq_len: 128}\nstrategy: {framework: fsdp1, wrap: none}", true},
      {"workload: {seq_len: 4096, micro_batch: 4}\nstrategy: {framework: fsdp2}", true},
  }));
  const auto on = [text = settings](int gpus) {
    return summary_of(fmt::format(
        "model: llama-2-7b\ncluster: {{gpu: L4-24GB, world_size: {}}}\n{}", gpus, text));
  };
  CAPTURE(settings);
  const Summary few = on(2);
  REQUIRE(few.oom);
  CHECK(few.oom->unsharded.has_value() == hopeless);
  CHECK(on(128).fits() == !hopeless);
}

TEST_CASE("a failure names its place, its cause and what was live") {
  const Oom oom = *summary_of(
                       "model: llama-2-7b\ncluster: {gpu: V100-SXM2-16GB, world_size: 2}\n"
                       "workload: {seq_len: 128, precision: fp16-mixed}\nstrategy: {framework: "
                       "deepspeed, zero_stage: 3, init: device, load_dtype: fp32}")
                       .oom;
  CHECK(oom.phase == Phase::init);
  CHECK_THAT(oom.layer + oom.tensor, mentions("model.layers."));
  CHECK_THAT(oom.cause, mentions("before it is sharded"));
  CHECK(sum(oom.by_category) == oom.allocated);
  CHECK(oom.live.front().name == "weight");
  CHECK(oom.live.front().bytes == Approx(oom.allocated).epsilon(0.01));
}

TEST_CASE("buffers are grouped over numbered modules, and only those") {
  program::Program program{.scopes = {"h.0.fc1", "h.11.fc1", "h.11.fc2"}};
  for (const unsigned scope : {0U, 1U, 2U}) {
    program.buffers.push_back({.bytes = 100, .label = {program::ScopeId{scope}, "out"}});
  }
  using program::BufferId;
  const auto groups =
      group_by_name(program, {{BufferId{2}, 1}, {BufferId{0}, 2}, {BufferId{1}, 1}});
  REQUIRE(groups.size() == 2);
  CHECK(groups[0].name == "h.*.fc1 out");
  CHECK(groups[0].count == 3);
  CHECK(groups[0].bytes == 300);
  CHECK(groups[1].name == "h.*.fc2 out");
}

TEST_CASE("timelines too long to keep are refused before the run") {
  const char* job = "model: llama-2-70b\ncluster: {machine: dgx-a100, nodes: 1024}";
  CHECK_THROWS_WITH(simulate_job(job, {.fold = false, .timelines = true}), mentions("fold the"));
  CHECK_FALSE(simulate_job(job, {.timelines = true}).result.classes[0].timeline.empty());
}

Summary pipelined(const char* strategy) {
  // Long layers and a tiny vocabulary, so that the stages are even and sends take no time.
  return summary_of(fmt::format(
      "model: {{model_type: llama, num_hidden_layers: 8, vocab_size: 128}}\n"
      "cluster: {{machine: dgx-a100, world_size: 8}}\nworkload: {{seq_len: 4096, grad_accum: 8}}\n"
      "strategy: {{framework: megatron, pp: 4, {}}}",
      strategy));
}

TEST_CASE("the bubble is (p - 1) / m of the work, and the first stage is fullest") {
  const Pipeline pipeline = *pipelined("pipeline_schedule: 1f1b").pipeline;
  REQUIRE(pipeline.stages.size() == 4);
  CHECK(pipeline.bubble_s / pipeline.stages[0].compute_s == Approx(3.0 / 8).epsilon(0.1));
  CHECK(pipeline.fullest_stage == 0);
  CHECK(pipeline.stages[0].peaks.allocated > pipeline.stages[2].peaks.allocated);
}

TEST_CASE("the stage with most layers limits the step") {
  const Summary summary = pipelined("stage_layers: [1, 2, 4, 1]");
  CHECK(summary.pipeline->limiting_stage == 2);
  CHECK(summary.time.rank == 4);  // Two replicas a stage.
}

TEST_CASE("MFU counts only arithmetic that is done, against the units that do it") {
  const char* job = GENERATE(
      "{model: mistral-7b, cluster: dgx-h100, workload: {seq_len: 131072, attention: flash}}",
      "{model: resnet50, cluster: dgx-a100, workload: {micro_batch: 256, precision: fp32}}");
  CAPTURE(job);
  const double mfu = summary_of(job).mfu;
  CHECK(mfu > 0.05);
  CHECK(mfu < 0.8);
}

TEST_CASE("imbalanced routing takes longer for the same arithmetic") {
  const auto with_imbalance = [](int imbalance) {
    return summary_of(fmt::format(
        "{{model: mixtral-8x7b, cluster: dgx-h100, strategy: {{framework: megatron, ep: 8}}, "
        "workload: {{seq_len: 4096, routing_imbalance: {}}}}}",
        imbalance));
  };
  const Summary even = with_imbalance(1), uneven = with_imbalance(4);
  CHECK(uneven.step_time_s > even.step_time_s);
  CHECK(uneven.mfu * uneven.step_time_s == Approx(even.mfu * even.step_time_s));
}

TEST_CASE("compiling a convolutional network does not slow it") {
  const auto step = [](const char* kernels) {
    return summary_of(fmt::format("{{model: resnet50, cluster: dgx-a100, workload: "
                                  "{{micro_batch: 256, kernels: {}}}}}",
                                  kernels))
        .step_time_s;
  };
  CHECK(step("compiled") < step("eager"));
}

TEST_CASE("kept logits are blamed for a failed evaluation only where they are large") {
  const auto cause = [](const char* workload) {
    const Summary found = summary_of(fmt::format(
        "{{model: llama-2-7b, cluster: dgx-a100, strategy: {{framework: fsdp2}}, workload: "
        "{{seq_len: 4096, checkpointing: full, {}, keep_logits: true}}}}}}",
        workload));
    return found.oom.value_or(Oom{}).cause;
  };
  CHECK_THAT(cause("eval: {samples: 512, micro_batch: 1"), mentions("logits"));
  CHECK_THAT(cause("attention: eager, eval: {samples: 512, micro_batch: 64"),
             mentions("activations") && !mentions("logits"));
}

}  // namespace
}  // namespace shardsim::analysis
