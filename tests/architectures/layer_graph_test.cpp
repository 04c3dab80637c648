#include "tests/architectures/runs.hpp"

namespace shardsim::test {
namespace {

analysis::Summary on_images(const std::string& layers, const std::string& blocks = "",
                            const std::string& workload = "{precision: fp32}") {
  return summary_of(fmt::format("{{input: {{shape: [4, 16, 16]}}, blocks: {{{}}}, layers: [{}]}}",
                                blocks, layers),
                    workload);
}

const char* const language_model = R"(
input: {tokens: 256}
blocks:
  block:
    layers:
      - {type: attention, heads: 4, kv_heads: 2, causal: true, bias: false}
      - {type: add, from: [input, previous]}
layers:
  - {type: embedding, vocabulary: 100, features: 64}
  - {type: block, repeat: 12}
  - {type: linear, features: 100, bias: false}
)";

}  // namespace

TEST_CASE("shapes, parameters and FLOPs follow PyTorch's formulas") {
  // 16 -> (16 + 2 - 3) / 2 + 1 = 8 -> (8 - 1) x 2 + 4 - 2 = 16.
  const analysis::Summary summary = on_images(
      "{type: conv, channels: 6, kernel: 3, stride: 2, padding: 1, groups: 2},"
      "{type: conv_transpose, channels: 4, kernel: 4, stride: 2, padding: 1, bias: false},"
      "{type: add, from: [previous, input]}, {type: flatten}, {type: linear, features: 10}",
      "", "{mode: eval, micro_batch: 5}");
  CHECK(summary.parameters == (6 * 2 * 9 + 6) + 6 * 4 * 16 + (1024 * 10 + 10));
  CHECK(summary.flops_per_step == 2 * 5 * (64 * 6 * 2 * 9 + 64 * 6 * 4 * 16 + 1024 * 10));
  CHECK(summary_of("mnist").parameters == 1'199'882);
}

TEST_CASE("a repeat is its layers written out") {
  const std::string block =
      "b: {args: {k: 3}, layers: [{type: conv, channels: 8, kernel: [$k, 1], padding: [1, 0]}, "
      "{type: relu}]}";
  std::string written = "{type: b}";
  for (int i = 1; i < 12; ++i) written += ", {type: b, k: 3}";
  for (const char* workload : {"{}", "{checkpointing: full}"}) {
    const analysis::Summary repeated = on_images("{type: b, repeat: 12}", block, workload);
    const analysis::Summary listed = on_images(written, block, workload);
    CHECK(repeated.parameters == (4 * 3 + 1) * 8 + 11 * (8 * 3 + 1) * 8);
    CHECK(repeated.peak_tensor_bytes == listed.peak_tensor_bytes);
    CHECK(repeated.step_time_s == listed.step_time_s);
  }
}

TEST_CASE("a block with `unit: false` is not checkpointed") {
  const auto flops = [](const char* unit, const char* workload) {
    return on_images("{type: b}",
                     fmt::format("b: {{unit: {}, layers: [{{type: conv, channels: 4, kernel: 1}}, "
                                 "{{type: relu}}]}}",
                                 unit),
                     workload)
        .flops_per_step;
  };
  CHECK(flops("false", "{checkpointing: full}") == flops("true", "{}"));
  CHECK(flops("true", "{checkpointing: full}") == flops("true", "{}") + 2 * 256 * 4 * 4);
}

TEST_CASE("a graph of tokens takes LoRA and generates") {
  CHECK(summary_of(language_model, "{lora: {rank: 2, targets: [v_proj]}}").trainable_parameters ==
        12 * 2 * (64 + 32));
  const auto peak = [](int new_tokens) {
    return summary_of(language_model,
                      fmt::format("{{mode: generate, seq_len: 4, precision: fp32, new_tokens: {}}}",
                                  new_tokens))
        .peak_tensor_bytes;
  };
  CHECK(peak(200) - peak(100) >= 100 * 12 * 2 * 32 * 4);  // The keys and values of 100 tokens.
}

TEST_CASE("a shape error names the layer and the shapes") {
  CHECK_THROWS_WITH(on_images("{name: stage, type: b, repeat: 3}",
                              "b: {layers: [{name: wide, type: conv, channels: 4, kernel: 7}]}"),
                    mentions("'stage.2.wide' on [batch, 4, 4, 4]") && mentions("does not fit"));
  CHECK_THROWS_WITH(on_images("{type: max_pool, kernel: 2}, {type: add, from: [input, previous]}"),
                    mentions("'add_1' on [batch, 4, 16, 16] and [batch, 4, 8, 8]"));
  CHECK_THROWS_WITH(summary_of("unet3d-90m", "{input_shape: [1, 64, 64, 72]}"),
                    mentions("merge4.concat_1"));
  CHECK_THROWS_WITH(on_images("{type: group_norm, groups: 3}"),
                    mentions("3 groups do not divide 4"));
  CHECK_THROWS_WITH(on_images("{type: reshape, shape: [7, -1]}"), mentions("1024 elements"));
  CHECK_THROWS_WITH(on_images("{type: mean, dim: 0}"), mentions("batch or absent"));
  CHECK_THROWS_WITH(on_images("{type: attention, heads: 2}"),
                    mentions("[batch, tokens, features]"));
  CHECK_THROWS_WITH(on_images("{type: embedding, vocabulary: 9, features: 4}"), mentions("tokens"));
  CHECK_THROWS_WITH(summary_of("{input: {tokens: 8}, layers: [{type: embedding, vocabulary: 9, "
                               "features: 4}, {type: flatten}, {type: linear, features: 2}]}",
                               "{seq_len: {min: 4, max: 8}, steps: 2}"),
                    mentions("depend on the length"));
}

TEST_CASE("a malformed graph is refused") {
  CHECK_THROWS_WITH(on_images("{type: conv, chanels: 4, kernel: 1}"),
                    mentions("did you mean 'channels'"));
  CHECK_THROWS_WITH(on_images("{type: linaer}"), mentions("did you mean 'linear'"));
  CHECK_THROWS_WITH(on_images("{type: conv, channels: 4}"), mentions("`kernel` is missing"));
  CHECK_THROWS_WITH(on_images("{type: relu, from: late}, {name: late, type: relu}"),
                    mentions("cycles"));
  CHECK_THROWS_WITH(on_images("{name: x, type: relu}, {name: x, type: relu}"), mentions("taken"));
  CHECK_THROWS_WITH(on_images("{type: a}", "a: {layers: [{type: b}]}, b: {layers: [{type: a}]}"),
                    mentions("a > b > a"));
  CHECK_THROWS_WITH(on_images("{type: a}", "a: {layers: [{type: linear, features: $n}]}"),
                    mentions("'n' is not an argument"));
  CHECK_THROWS_WITH(
      on_images("{type: a, repeat: 4000}", "a: {layers: [{type: relu, repeat: 4000}]}"),
      mentions("more than 50000 layers"));
  CHECK_THROWS_WITH(summary_of("{version: 2, layers: []}"), mentions("upgrade"));
}

}  // namespace shardsim::test
