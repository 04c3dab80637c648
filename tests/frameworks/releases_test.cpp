// What differs between releases and that the reference tool, which has no clock, cannot measure.
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

/// The sum of `count(instruction)` over the second step.
template <typename Counter>
Count in_step(const analysis::Run& job, Counter count) {
  Count total = 0;
  walk(job.job.program, job.job.program.roles[0].blocks[2],
       [&](const program::Instruction& instruction) { total += count(instruction); });
  return total;
}

Count launches_of(const analysis::Run& job, KernelClass kind) {
  return in_step(job, [&](const program::Instruction& instruction) {
    if (instruction.op != program::Op::kernel) return 0;
    const Kernel& kernel = job.job.program.kernels[instruction.a].kernel;
    return kernel.kind == kind ? int{kernel.launches} : 0;
  });
}

Count transfers_of(const analysis::Run& job, TransferKind kind) {
  return in_step(job, [&](const program::Instruction& instruction) {
    return instruction.op == program::Op::transfer &&
           job.job.program.transfers[instruction.a].transfer.kind == kind;
  });
}

const Value mixture = input::parse_yaml(
    "{model: {model_type: mixtral, hidden_size: 256, num_hidden_layers: 4, num_attention_heads: 8, "
    "num_key_value_heads: 8, vocab_size: 1024, intermediate_size: 512, num_local_experts: 8}, "
    "cluster: H100-SXM-80GB, workload: {micro_batch: 4, seq_len: 256, precision: bf16, attention: "
    "eager}, software: {torch: '2.6', transformers: '4.57'}}");

TEST_CASE("transformers 4 launches every expert's matmuls apart, and transformers 5 groups them") {
  const auto added_by_eight_experts = [](const char* version) {
    const auto with_experts = [&](const char* count) {
      return launches_of(
          run(mixture, {{"software.transformers", version}, {"model.num_local_experts", count}}),
          KernelClass::matmul);
    };
    return with_experts("16") - with_experts("8");
  };
  // In each of four layers, two products in forward and their four in backward.
  CHECK(added_by_eight_experts("'4.57'") == 8 * 4 * 6);
  CHECK(added_by_eight_experts("'5.17'") == 0);
}

TEST_CASE("neither Liger nor torch.compile groups the experts of transformers 4") {
  const Count eager = launches_of(run(mixture), KernelClass::matmul);
  for (const char* kernels : {"fused", "compiled"})
    CHECK(launches_of(run(mixture, {{"workload.kernels", kernels}}), KernelClass::matmul) == eager);
}

TEST_CASE("in inference under transformers 4, gpt-oss runs every expert on every token") {
  const auto flops = [](const char* version) {
    return summary(mixture, {{"model.model_type", "gpt_oss"},
                             {"model.num_experts_per_tok", "2"},
                             {"workload.mode", "eval"},
                             {"software.transformers", version}})
        .flops_per_step;
  };
  // Six more experts of three matrices, for 1,024 tokens in four layers.
  CHECK(flops("'4.57'") - flops("'5.17'") == Approx(6.0 * 3 * 2 * 256 * 512 * 1024 * 4));
}

TEST_CASE("a trainer's pass with the adapters off still loops over gpt-oss's experts") {
  const auto flops = [](const char* version) {
    return summary(mixture, {{"model.model_type", "gpt_oss"},
                             {"model.num_experts_per_tok", "2"},
                             {"workload.objective", "dpo"},
                             {"workload.lora", "{rank: 8}"},
                             {"workload.reference", "adapters_off"},
                             {"software.transformers", version}})
        .flops_per_step;
  };
  CHECK(flops("'4.57'") == flops("'5.17'"));
}

TEST_CASE("ZeRO-3 cannot free a gathered weight whose transpose autograd has saved") {
  const Value job = input::parse_yaml(
      "{model: {model_type: llama, hidden_size: 1024, num_hidden_layers: 8, num_attention_heads: "
      "8, "
      "intermediate_size: 2048, vocab_size: 1024}, cluster: {machine: dgx-h100, world_size: 8}, "
      "workload: {seq_len: 128, precision: bf16}, strategy: {framework: deepspeed, zero_stage: 3, "
      "init: full, options: {stage3_max_reuse_distance: 0, stage3_prefetch_bucket_size: 0}}}");
  const auto kept_by_plain_linear = [&](const char* checkpointing) {
    const auto saved = [&](const char* efficient) {
      return summary(job, {{"strategy.options.memory_efficient_linear", efficient},
                           {"workload.checkpointing", checkpointing}})
          .activation_bytes;
    };
    return saved("false") - saved("true");
  };
  constexpr Bytes one_layer = Bytes{2} * 1024 * (4 * 1024 + 3 * 2048),
                  head = Bytes{2} * 1024 * 1024;
  CHECK(kept_by_plain_linear("none") == 8 * one_layer + head);
  CHECK(kept_by_plain_linear("full") == head);

  const auto warns = [&](Settings settings) {
    const std::string size = format_bytes(8 * one_layer + head);
    return std::ranges::any_of(
        summary(with(job, {{"software.deepspeed", "0.19.3"}}), settings).warnings,
        [&](const std::string& text) { return text.find("up to " + size) != std::string::npos; });
  };
  CHECK(warns({}));
  CHECK(!warns({{"software.deepspeed", "0.19.4"}}));
  CHECK(!warns({{"cluster.world_size", "1"}}));
  CHECK(!warns({{"workload.checkpointing", "selective"}}));
  CHECK(!warns({{"strategy.options.stage3_max_reuse_distance", "1e9"}}));
}

TEST_CASE("ZeRO-3 gathers a head with an adapter once for all chunks of the loss") {
  const Value job = input::parse_yaml(
      "{model: llama-2-7b, cluster: dgx-h100, workload: {seq_len: 1024, lora: {targets: "
      "[lm_head]}}, "
      "strategy: {framework: deepspeed, zero_stage: 3, options: {stage3_max_reuse_distance: 0, "
      "stage3_max_live_parameters: 0, stage3_param_persistence_threshold: 1e6}}}");
  CHECK(moved(run(job, {{"workload.loss", "chunked"}}), TransferKind::all_gather) ==
        moved(run(job), TransferKind::all_gather));
}

TEST_CASE("the loop over experts saves what the real one does") {
  // The storages that saved_tensors_hooks sees under transformers 4.57.1, with real routing.
  CHECK(ratio(summary(mixture).activation_bytes, 128'405'508) == Approx(1).epsilon(0.001));
}

TEST_CASE(
    "litgpt's tanh GELU saves only its input, where transformers' formula saves four tensors") {
  const Value phi = input::parse_yaml(
      "{model: {model_type: phi, hidden_size: 256, num_hidden_layers: 2, num_attention_heads: 4, "
      "intermediate_size: 1024, vocab_size: 1024}, cluster: H100-SXM-80GB, workload: {micro_batch: "
      "2, seq_len: 128, precision: bf16, keep_outputs: false}}");
  const Bytes one_in_each_layer = Bytes{2} * (2 * 128 * 1024 * 2);
  CHECK(summary(phi).activation_bytes -
            summary(phi, {{"software.trainer", "litgpt"}}).activation_bytes ==
        3 * one_in_each_layer);
}

const Value stage3 = input::parse_yaml(
    "{model: gpt2-xl, cluster: {machine: dgx-a100, nodes: 2}, workload: {precision: fp16-mixed, "
    "checkpointing: full}, strategy: {framework: deepspeed, zero_stage: 3, options: "
    "{stage3_max_reuse_distance: 0, stage3_max_live_parameters: 0}}, software: {date: 2022-03}}");

TEST_CASE("ZeRO-3 before 0.6 moves the same weights and gradients, one at a time") {
  const analysis::Run early = run(stage3, {{"software.deepspeed", "0.5.10"}});
  const analysis::Run later = run(stage3, {{"software.deepspeed", "0.6.0"}});
  for (const TransferKind kind : {TransferKind::all_gather, TransferKind::reduce_scatter}) {
    CHECK(ratio(moved(early, kind), moved(later, kind)) == Approx(1).epsilon(0.03));
  }
  // 12 in each of 48 layers, two embeddings and the last norm.
  CHECK(transfers_of(early, TransferKind::reduce_scatter) == 12 * 48 + 4);
  CHECK(transfers_of(later, TransferKind::reduce_scatter) == 4);
  CHECK(analysis::summarize(early).step_time_s > analysis::summarize(later).step_time_s);
}

TEST_CASE("ZeRO-3 looks for infinities on the host only from 0.9.4 on") {
  const auto on_host = [](const char* version) {
    return moved(
        run(stage3, {{"software.deepspeed", version}, {"strategy.offload.optimizer", "cpu"}}),
        TransferKind::host_stream);
  };
  CHECK(on_host("0.9.3") == 0);
  CHECK(on_host("0.9.4") > 0);
}

}  // namespace
}  // namespace shardsim::test
