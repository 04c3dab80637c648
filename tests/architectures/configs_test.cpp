#include <filesystem>

#include "tests/architectures/runs.hpp"

namespace shardsim::test {
namespace {

Count parameters(const std::string& model) { return summary_of(model, "{mode: eval}").parameters; }

}  // namespace

TEST_CASE("every preset runs") {
  for (const std::string& name : input::standard_library().names(PresetKind::model)) {
    INFO(name);
    const analysis::Summary summary = summary_of(name);
    CHECK(summary.flops_per_step > 0);
    CHECK_THAT(warnings_of(summary), !mentions("has no effect"));
  }
}

TEST_CASE("every sample config runs", "[shared]") {
  const auto folder = shared_path("samples/hf");
  for (const auto& sample : std::filesystem::directory_iterator(folder)) {
    INFO(sample.path().string());
    const analysis::Summary summary = summary_of(job(Value::text(sample.path().string())));
    CHECK(summary.parameters > 80'000'000);
    CHECK_THAT(warnings_of(summary), !mentions("has no effect"));
  }
}

// The counts of transformers' own classes, built from a config that has only a model_type.
TEST_CASE("omitted keys take transformers' defaults") {
  const std::vector<std::pair<std::string, Count>> counts{{"llama", 6'738'415'616},
                                                          {"mistral", 7'241'732'096},
                                                          {"mixtral", 46'702'792'704},
                                                          {"qwen2", 12'049'846'272},
                                                          {"qwen3", 12'049'461'248},
                                                          {"qwen3_moe", 15'350'731'776},
                                                          {"gemma", 8'537'680'896},
                                                          {"gemma2", 2'614'341'888},
                                                          {"gemma3_text", 2'628'658'432},
                                                          {"phi", 1'418'270'720},
                                                          {"phi3", 3'821'079'552},
                                                          {"deepseek_v2", 38'612'307'968},
                                                          {"deepseek_v3", 671'026'404'352},
                                                          {"gpt2", 124'439'808},
                                                          {"gpt_bigcode", 111'446'784},
                                                          {"gptj", 6'050'882'784},
                                                          {"gpt_neox", 20'554'567'680},
                                                          {"opt", 125'239'296},
                                                          {"bloom", 16'156'544},
                                                          {"falcon", 6'921'720'704},
                                                          {"mpt", 1'311'213'568},
                                                          {"bert", 109'514'298},
                                                          {"roberta", 124'696'665},
                                                          {"t5", 60'506'624},
                                                          {"vit", 85'800'194}};
  for (const auto& [type, count] : counts) {
    INFO(type);
    CHECK(parameters("model_type: " + type) == count);
  }
}

TEST_CASE("older spellings give the same model") {
  CHECK(parameters(
            "{model_type: RefinedWeb, hidden_size: 512, n_head: 8, n_head_kv: 2, n_layer: 3}") ==
        parameters("{model_type: falcon, hidden_size: 512, num_attention_heads: 8, num_kv_heads: "
                   "2, num_hidden_layers: 3, new_decoder_architecture: true}"));
  CHECK(parameters("{model_type: bloom, n_embed: 128}") ==
        parameters("{model_type: bloom, hidden_size: 128}"));
  CHECK(parameters("{model_type: qwen2, num_attention_heads: 16, num_key_value_heads: null}") ==
        parameters("{model_type: qwen2, num_attention_heads: 16, num_key_value_heads: 16}"));
}

TEST_CASE("MPT has the positions and biases that llm-foundry gives it") {
  const Count plain = parameters("model_type: mpt");
  CHECK(parameters("{model_type: mpt, attn_config: {alibi: false}}") == plain + 2048 * 2048);
  // In each of 24 layers: two norms, 3 + 1 widths in attention and 4 + 1 in the MLP. Then a norm.
  CHECK(parameters("{model_type: mpt, no_bias: false}") == plain + (24 * 11 + 1) * 2048);
}

TEST_CASE("a multimodal config whose tower is not built in gives its language model, and says so") {
  const analysis::Summary summary = summary_of(
      "{model_type: idefics3, vision_config: {hidden_size: 64}, text_config: {model_type: llama, "
      "num_hidden_layers: 2}}");
  CHECK(summary.parameters == parameters("{model_type: llama, num_hidden_layers: 2}"));
  CHECK_THAT(warnings_of(summary), mentions("vision_config"));
}

TEST_CASE("keys that are not modelled are named when they are on") {
  const std::string warnings =
      warnings_of(summary_of("{model_type: opt, layerdrop: 0.0, output_attentions: true, "
                             "quantization_config: {bits: 4}}"));
  CHECK_THAT(warnings, mentions("quantization_config") && mentions("output_attentions") &&
                           !mentions("layerdrop"));
}

TEST_CASE("a key that the architecture does not read is named if it could be meant to matter") {
  const auto warnings = [](const char* model, const char* workload = "{}") {
    return warnings_of(summary_of(model, workload));
  };
  CHECK_THAT(warnings("{model_type: llama, num_hidden_layers: 1, d_ff: 64, rope_theta: 500}"),
             mentions("'d_ff'") && !mentions("rope_theta") && !mentions("num_hidden_layers"));
  CHECK_THAT(warnings("{base: gpt2, depth: 2, n_layer: 3}"),
             mentions("'depth'") && !mentions("n_layer"));
  CHECK_THAT(warnings("gpt2", "{target_len: 5, input_shape: [3, 4, 4], head: masked_lm}"),
             mentions("target_len") && mentions("input_shape") && mentions("masked_lm"));
  CHECK_THAT(warnings("mnist", "{seq_len: 5}"), mentions("seq_len"));
}

TEST_CASE("a size is not lost to its spelling") {
  CHECK(parameters("{Model_Type: llama, Hidden_Size: 1024, Num_Hidden_Layers: 2}") ==
        parameters("{model_type: llama, hidden_size: 1024, num_hidden_layers: 2}"));
  CHECK_THROWS_WITH(summary_of("{model_type: llama, hiden_size: 1024}"),
                    mentions("did you mean 'hidden_size'"));
  CHECK_THROWS_WITH(summary_of("{model_type: llama, hidden_size: 64, Hidden_Size: 32}"),
                    mentions("duplicate key"));
  CHECK_THAT(warnings_of(summary_of("{model_type: gpt2, layers: 2, vocab: 100, n_ctx: 1024}")),
             mentions("'layers'") && mentions("'vocab'") && !mentions("n_ctx"));
  CHECK_THAT(warnings_of(summary_of("{model_type: gpt2, d_inner: 8, transformers_version: 4.1.0}")),
             mentions("'d_inner'"));
}

TEST_CASE("a class with another head than the usual one is named") {
  const std::string model = "{model_type: bert, architectures: [BertForSequenceClassification]}";
  CHECK_THAT(warnings_of(summary_of(model)), mentions("set workload.head to classification"));
  CHECK_THAT(warnings_of(summary_of(model, "{head: masked_lm}")), !mentions("architectures"));
  CHECK_THAT(warnings_of(summary_of("{model_type: t5, architectures: [T5EncoderModel]}")),
             mentions("the decoder"));
}

TEST_CASE("MPT's grouped attention is read, and its other MLPs are named") {
  // In each of 24 layers, keys and values lose 12 heads of 128.
  CHECK(
      parameters(
          "{model_type: mpt, attn_config: {attn_type: grouped_query_attention, kv_n_heads: 4}}") ==
      parameters("model_type: mpt") - 24 * 2 * 12 * 128 * 2048);
  CHECK_THAT(warnings_of(summary_of("{model_type: mpt, ffn_config: {ffn_type: mptglu}}")),
             mentions("ffn_type 'mptglu'"));
}

TEST_CASE("a bad config is refused by key") {
  CHECK_THROWS_WITH(summary_of("hidden_size: 64"), mentions("model_type"));
  CHECK_THROWS_WITH(summary_of("{model_type: gpt2, n_head: 7}"), mentions("n_head"));
  CHECK_THROWS_WITH(summary_of("{model_type: mixtral, num_experts_per_tok: 9}"),
                    mentions("9 of 8 experts"));
  CHECK_THROWS_WITH(summary_of("{model_type: gemma2, layer_types: [full_attention]}"),
                    mentions("layer_types"));
  CHECK_THROWS_WITH(summary_of("model_type: vit", "{input_shape: [1, 224, 224]}"),
                    mentions("[3, height, width]"));
  CHECK_THROWS_WITH(summary_of("model_type: gpt2", "{seq_len: 1025}"), mentions("1024"));
}

}  // namespace shardsim::test
