// megatron-core 0.21, training/arguments.py (`validate_args`) and training/vocab_utils.py.
#include "sim/import/recipes/megatron_model.hpp"

#include <algorithm>
#include <array>

#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

constexpr Count largest_size = 1 << 24;

/// Builds a config from the arguments, each value at the place of its argument.
class ShapeReader {
 public:
  ShapeReader(ForeignKeys& arguments, const Where& place, Translation& into)
      : arguments_(arguments), into_(into), config_(Value::map({}, place)) {}

  Value read() {
    const bool gated = is_set("swiglu");
    const bool rotates = says_any(arguments_.take("position_embedding_type"), {"rope", "yarn"}) ||
                         is_set("use_rotary_position_embeddings");
    copy("num_layers", "num_hidden_layers");
    copy("hidden_size", "hidden_size");
    copy("num_attention_heads", "num_attention_heads");
    const Count hidden = config_.at("hidden_size").as_count(1, largest_size);
    inner_ = size_or("ffn_hidden_size", gated ? hidden * 8 / 3 / 64 * 64 : 4 * hidden);
    const Value dropout = arguments_.take("attention_dropout");
    dropout_ = dropout.is_null() ? Value::real(0.1, config_.where()) : dropout;
    set("tie_word_embeddings", Value::boolean(!is_set("untie_embeddings_and_output_weights")));
    read_vocabulary();
    if (gated) {
      read_gated();
    } else {
      read_gpt(rotates);
    }
    // These change a thousandth of the weights.
    arguments_.pass(
        {"normalization", "disable_bias_linear", "add_qkv_bias", "max_position_embeddings"});
    return config_;
  }

 private:
  bool is_set(std::string_view name) { return !is_off(arguments_.take(name)); }

  Count size_or(std::string_view name, Count fallback) {
    const Value size = arguments_.take(name);
    return size.is_null() ? fallback : size.as_count(1, largest_size);
  }

  void set(std::string_view key, const Value& value) {
    config_ = config_.with(key, value.where().source ? value : value.placed(config_.where()));
  }

  void copy(std::string_view argument, std::string_view key) {
    if (const Value size = arguments_.take(argument); !size.is_null())
      set(key, Value::integer(size.as_count(0, largest_size), size.where()));
  }

  void read_vocabulary() {
    constexpr auto fixed = std::to_array<std::pair<std::string_view, Count>>(
        {{"GPT2BPETokenizer", 50257}, {"Llama2Tokenizer", 32000}, {"Llama3Tokenizer", 128256}});
    const Value tokenizer = arguments_.take("tokenizer_type");
    Count size = size_or("vocab_size", 0);
    for (const auto& [name, words] : fixed)
      if (size == 0 && says(tokenizer, name)) size = words;
    if (size == 0) into_.unset_keys.emplace_back("model.vocab_size");
    const Value tp = into_.stated.get(keys::tp);
    const Count multiple =
        size_or("make_vocab_size_divisible_by", 128) * (tp.is_null() ? 1 : tp.as_count(1, 4096));
    set("vocab_size", Value::integer(round_up(size == 0 ? fixed.front().second : size, multiple)));
  }

  void read_gpt(bool rotates) {
    set("model_type", Value::text(rotates ? "gpt_neox" : "gpt2"));
    set(rotates ? "intermediate_size" : "n_inner", Value::integer(inner_));
    set(rotates ? "attention_dropout" : "attn_pdrop", dropout_);
    const Value given = arguments_.take("hidden_dropout");
    const Value dropout = given.is_null() ? Value::real(0.1) : given;
    if (rotates) {
      set("use_parallel_residual", Value::boolean(false));
      set("hidden_dropout", dropout);
    } else {
      set("resid_pdrop", dropout);
      set("embd_pdrop", dropout);
      set("n_positions",
          Value::integer(size_or("max_position_embeddings", size_or("seq_length", 2048))));
    }
    if (is_set("squared_relu"))
      set(rotates ? "hidden_act" : "activation_function", Value::text("relu2"));
    // The default is the hidden size over the heads.
    const Count usual = config_.at("hidden_size").as_count(1, largest_size) /
                        config_.at("num_attention_heads").as_count(1, largest_size);
    if (says(arguments_.peek("kv_channels"), std::to_string(usual)))
      arguments_.pass({"kv_channels"});
  }

  void read_gated() {
    const bool normed = is_set("qk_layernorm"), biased = is_set("add_qkv_bias");
    const char* type = normed ? "qwen3" : biased ? "qwen2" : "llama";
    set("intermediate_size", Value::integer(inner_));
    set("attention_dropout", dropout_);
    const Count heads = config_.at("num_attention_heads").as_count(1, largest_size);
    const Count groups = size_or("num_query_groups", 1);
    set("num_key_value_heads", Value::integer(is_set("group_query_attention") ? groups : heads));
    const Count head_size =
        size_or("kv_channels", config_.at("hidden_size").as_count(1, largest_size) / heads);
    const bool latent = is_set("multi_latent_attention");
    if (!latent) set("head_dim", Value::integer(head_size));
    if (const Count experts =
            is_off(arguments_.peek("num_experts")) ? 0 : size_or("num_experts", 0);
        experts > 0)
      type = read_experts(experts, latent, normed);
    else if (latent)
      into_.leave_out(arguments_.peek("multi_latent_attention"), "is modelled only with experts");
    set("model_type", Value::text(type));
  }

  /// Gives the model type.
  const char* read_experts(Count experts, bool latent, bool normed) {
    const Count width = size_or("moe_ffn_hidden_size", inner_);
    set("num_experts_per_tok", Value::integer(size_or("moe_router_topk", 2)));
    if (says(arguments_.peek("moe_layer_freq"), "1")) arguments_.pass({"moe_layer_freq"});
    if (latent) {
      set("n_routed_experts", Value::integer(experts));
      set("moe_intermediate_size", Value::integer(width));
      set("n_shared_experts",
          Value::integer(size_or("moe_shared_expert_intermediate_size", 0) / width));
      for (const char* key : {"n_group", "topk_group"}) set(key, Value::integer(1));
      set("num_key_value_heads", config_.at("num_attention_heads"));
      set("first_k_dense_replace", Value::integer(dense_layers_first()));
      config_ = config_.with("q_lora_rank", Value());
      for (const char* key : {"q_lora_rank", "kv_lora_rank", "v_head_dim"}) copy(key, key);
      copy("qk_head_dim", "qk_nope_head_dim");
      copy("qk_pos_emb_head_dim", "qk_rope_head_dim");
      return "deepseek_v3";
    }
    const bool shares = !is_off(arguments_.peek("moe_shared_expert_intermediate_size"));
    if (!normed && !shares) {
      set("num_local_experts", Value::integer(experts));
      set("intermediate_size", Value::integer(width));
      return "mixtral";
    }
    set("num_experts", Value::integer(experts));
    set("moe_intermediate_size", Value::integer(width));
    copy("moe_shared_expert_intermediate_size", "shared_expert_intermediate_size");
    return shares ? "qwen2_moe" : "qwen3_moe";
  }

  /// The 3 of `--moe-layer-freq "[0]*3+[1]*58"`. Any other pattern is left unread.
  Count dense_layers_first() {
    const Value pattern = arguments_.peek("moe_layer_freq");
    if (pattern.is_null()) return 0;
    std::string text = pattern.as_text();
    std::erase_if(text, [](char c) { return c == '(' || c == ')' || c == ' '; });
    const std::size_t plus = text.find("+[1]*");
    if (!text.starts_with("[0]") || plus == std::string::npos) return 0;
    arguments_.pass({"moe_layer_freq"});
    return plus == 3 ? 1 : Value::text(text.substr(4, plus - 4), pattern.where()).as_count(0, 4096);
  }

  ForeignKeys& arguments_;
  Translation& into_;
  Value config_, dropout_;
  Count inner_ = 0;
};

}  // namespace

void import_megatron_model(const Launch& launch, ForeignKeys& arguments, Translation& into) {
  const Value layers = arguments.take("num_layers");
  into.model_shape = layers;
  const bool is_described = !layers.is_null() && !arguments.peek("hidden_size").is_null() &&
                            !arguments.peek("num_attention_heads").is_null();
  const bool is_gpt = std::ranges::none_of(
      std::array{"bert", "t5", "mamba", "vlm", "vision"},
      [&](const char* name) { return launch.runs(fmt::format("*pretrain_{}*", name)); });
  if (!is_described || !is_gpt) {
    arguments.pass(
        {"hidden_size", "ffn_hidden_size", "num_attention_heads", "max_position_embeddings"});
    return;
  }
  const Where place{.source = layers.where().source, .line = layers.where().line, .imported = true};
  into.assumed = into.assumed.with("model", ShapeReader(arguments, place, into).read());
}

}  // namespace shardsim::importers
