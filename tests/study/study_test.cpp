#include "sim/frameworks/registry.hpp"
#include "sim/input/library.hpp"
#include "sim/input/yaml.hpp"
#include "sim/study/advise/trials.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/plan/extrapolate.hpp"
#include "sim/study/plan/pass_cost.hpp"
#include "sim/study/plan/plan_space.hpp"
#include "sim/study/state_bytes.hpp"
#include "sim/study/sweep/sweep.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::study {
namespace {

const FrameworkSpec* framework(const char* name) { return &frameworks::named(Value::text(name)); }

using input::parse_yaml;
using input::standard_library;

std::string expanded(const char* written) {
  return Value::list(expand_values(parse_yaml(written))).to_string();
}

/// Spaces small enough to search whole, in which memory, links and the bubble each decide.
struct SmallSpace {
  const char *scenario, *request;
};

const std::vector<SmallSpace> small_spaces{
    {R"({model: {base: llama-2-13b, num_hidden_layers: 4}, cluster: T4-16GB,
         workload: {global_batch: 8, seq_len: 2048, precision: fp16-mixed}})",
     "{tokens: 1B, world_sizes: [1, 2, 4]}"},
    {R"({model: {base: llama-3-8b, num_hidden_layers: 4},
         cluster: {gpu: A100-SXM-40GB, gpus_per_node: 2, network: ethernet},
         workload: {global_batch: 32, seq_len: 1024, kernels: fused}})",
     "{tokens: 1B, world_sizes: [4]}"},
    {R"({model: {base: mixtral-8x7b, num_hidden_layers: 2}, cluster: dgx-h100,
         workload: {global_batch: 2, seq_len: 16384}})",
     "{tokens: 1B, world_sizes: [2]}"},
    {R"({model: {base: llama-2-7b, num_hidden_layers: 6}, cluster: L4-24GB,
         workload: {global_batch: 24, seq_len: 4096, lora: {rank: 8}, quantize: nf4}})",
     "{tokens: 1B, world_sizes: [1, 2]}"},
    {"{model: resnet50, cluster: T4-16GB, workload: {global_batch: 8, input_shape: [3, 2048, "
     "2048]}}",
     "{tokens: 1M, world_sizes: [2]}"},
};

}  // namespace

TEST_CASE("ranges include both ends") {
  CHECK(expanded("1..4") == "[1,2,3,4]");
  CHECK(expanded("0..50:16") == "[0,16,32,48]");
  CHECK(expanded("[1, 8..64:x2, none]") == R"([1,8,16,32,64,"none"])");
  CHECK(expanded("1..1000:x10") == "[1,10,100,1000]");
  CHECK(expanded("0.1..0.3:0.1") == "[0.1,0.2,0.3]");
  CHECK(expanded("5e7..1e8:5e7") == "[50000000,100000000]");
  CHECK(expanded("../model.json") == R"(["../model.json"])");
  for (const char* endless : {"1..8:0", "1..8:x1", "0..8:x2", "8..1", "1..", "1..8:2:2"}) {
    CHECK_THROWS_WITH(expanded(endless), mentions("rising range"));
  }
}

TEST_CASE("micro-batch sizes divide the batch and are well apart") {
  CHECK(micro_batch_sizes(1) == std::vector<Count>{1});
  CHECK(micro_batch_sizes(24) == std::vector<Count>{1, 2, 3, 6, 12, 24});
  CHECK(micro_batch_sizes(49) == std::vector<Count>{1, 7, 49});
}

TEST_CASE("state is bounded as ZeRO counts it") {
  const BaselineJob job(parse_yaml("{model: llama-2-7b, cluster: dgx-a100}"), standard_library());
  const auto per_parameter = [&](const ParallelLayout& d) {
    const StateBytes state = state_bytes(job.setup, d);
    return (state.resting + state.gradients) / 6'738'415'616.0;
  };
  const auto zero = [](int stage) { return ParallelLayout{framework("deepspeed"), {}, stage}; };
  CHECK(per_parameter({framework("ddp")}) == Approx(16));
  CHECK(per_parameter(zero(1)) == Approx(4 + 12.0 / 8));
  CHECK(per_parameter(zero(2)) == Approx(2 + 14.0 / 8));
  CHECK(per_parameter(zero(3)) == Approx(16.0 / 8));
}

TEST_CASE("no candidate beats the bounds that prune it") {
  const SmallSpace& small = small_spaces[GENERATE(range<std::size_t>(0, 5))];
  const PlanRequest request = read_plan_request(parse_yaml(small.request));
  const PlanSpace space(parse_yaml(small.scenario), request, standard_library());
  const PlanSpace::Machine& machine = space.machines().front();
  const int world = machine.world_sizes.back();
  int checked = 0;
  for (const Candidate& candidate : space.candidates(space.bare(machine, world))) {
    if (candidate.layout.pp > 1 || candidate.grad_accum > 2) continue;
    INFO(small.scenario << ' ' << candidate.words());
    try {
      const analysis::Setup setup = space.prepare(machine, world, candidate);
      const analysis::Summary summary = analysis::summarize(analysis::simulate(setup));
      const PassCost pass = pass_cost(setup);
      const StateBytes state = state_bytes(setup, candidate.layout);
      const auto peak = static_cast<double>(summary.peaks.allocated);
      CHECK(pass.seconds * static_cast<double>(candidate.grad_accum) <= summary.step_time_s);
      CHECK(state.resting + state.gathered + static_cast<double>(pass.peak) <= peak);
      CHECK(state.resting + state.gradients <= peak);
      CHECK(state.host <= static_cast<double>(summary.host.peak));
      ++checked;
    } catch (const InputError&) {
      CHECK(candidate.layout.splits_model());
    }
  }
  CHECK(checked >= 20);
}

TEST_CASE("the pruned search finds what the exhaustive one does") {
  const SmallSpace& small = small_spaces[GENERATE(range<std::size_t>(0, 5))];
  INFO(small.scenario);
  PlanRequest request = read_plan_request(parse_yaml(small.request));
  const Plan pruned = plan(parse_yaml(small.scenario), request, standard_library());
  request.exhaustive = true;
  const Plan whole = plan(parse_yaml(small.scenario), request, standard_library());
  REQUIRE(whole.choices.size() == request.world_sizes.size());
  REQUIRE(pruned.choices.size() == whole.choices.size());
  for (std::size_t i = 0; i < whole.choices.size(); ++i) {
    INFO(pruned.choices[i].settings << " against " << whole.choices[i].settings);
    CHECK(pruned.choices[i].hours == whole.choices[i].hours);
  }
  CHECK(pruned.simulations < whole.simulations);
}

TEST_CASE("a long step follows from two short ones") {
  const char* strategy =
      GENERATE("{framework: fsdp2}", "{framework: megatron, tp: 2, pp: 4}",
               "{framework: megatron, pp: 4, virtual_stages: 2}",
               "{framework: deepspeed, zero_stage: 2, offload: {optimizer: cpu}}");
  CAPTURE(strategy);
  const auto step = [strategy](int micro_batches) {
    return analysis::summarize(
        evaluate(parse_yaml(fmt::format(
                     "{{model: {{base: llama-2-7b, num_hidden_layers: 8}}, cluster: dgx-a100, "
                     "workload: {{grad_accum: {}}}, strategy: {}}}",
                     micro_batches, strategy)),
                 standard_library()));
  };
  const analysis::Summary guess = extrapolate(step(4), step(8), 6), whole = step(32);
  CHECK(guess.step_time_s == Approx(whole.step_time_s).epsilon(0.005));
  CHECK(guess.mfu == Approx(whole.mfu).epsilon(0.005));
  CHECK(guess.time.compute == Approx(whole.time.compute).epsilon(0.005));
  CHECK(guess.tokens_per_step == whole.tokens_per_step);
  CHECK(guess.flops_per_step == whole.flops_per_step);
  CHECK(guess.peaks.allocated == Approx(whole.peaks.allocated).epsilon(0.005));
}

TEST_CASE("a change of distribution is worded as the steps that lead to it") {
  const FrameworkSpec *deepspeed = framework("deepspeed"), *fsdp2 = framework("fsdp2");
  const ParallelLayout zero2{deepspeed, {}, 2, Tier::cpu}, sharded{fsdp2};
  CHECK(describe_change(zero2, ParallelLayout{deepspeed, {}, 2}) == "stop offloading");
  CHECK(describe_change(zero2, ParallelLayout{deepspeed, {}, 3, Tier::cpu}) == "move to ZeRO-3");
  CHECK(describe_change(zero2, sharded) == "switch to FSDP2, with no offload");
  CHECK_FALSE(needs_rewrite(zero2, sharded));
  const ParallelLayout split{.framework = fsdp2, .tp = 2}, wider{.framework = fsdp2, .tp = 4};
  CHECK(describe_change(sharded, split) == "use TP 2");
  CHECK(needs_rewrite(sharded, split));
  CHECK_FALSE(needs_rewrite(split, wider));
  CHECK(needs_rewrite({framework("megatron")}, sharded));
}

TEST_CASE("trials stop at their limit of work and never repeat") {
  const BaselineJob job(parse_yaml("{model: gpt2, cluster: dgx-a100}"), standard_library());
  const Change recompute("", {{"workload.checkpointing", Value::text("full")}});
  Trials trials(job, work_of(job.setup), 1);
  const TrialPtr first = trials.run({});
  CHECK(trials.run({}) == first);
  CHECK_FALSE(trials.cut_short());
  CHECK(trials.run({recompute}) == nullptr);
  CHECK(trials.cut_short());
  CHECK(trials.simulations() == 1);
}

}  // namespace shardsim::study
