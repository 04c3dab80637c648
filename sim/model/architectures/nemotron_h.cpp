// Every layer is one thing alone: Mamba-2, attention without rotation, an MLP, or experts.
#include "sim/model/architectures/architectures.hpp"
#include "sim/model/architectures/keys.hpp"

namespace shardsim::model {
namespace {

constexpr std::string_view layer_letters = "M*-E";
constexpr std::array<DecoderLayerKind, 4> single_kinds{{
    {.feed = Feed::none, .mixer = Mixer::mamba},
    {.feed = Feed::none, .mixer = Mixer::attention, .rotates = false},
    {.feed = Feed::dense, .mixer = Mixer::none},
    {.feed = Feed::sparse, .mixer = Mixer::none},
}};

/// The list or the pattern decides how many layers there are.
std::vector<DecoderLayerKind> read_single_kinds(const Config& config) {
  const Config::Key list{"layers_block_type", "layer_types"};
  std::vector<DecoderLayerKind> kinds;
  if (const Value* listed = config.find(list)) {
    for (const Value& name : listed->items())
      kinds.push_back(single_kinds[name.as_choice({"linear_attention", "full_attention", "mlp",
                                                   "moe", "mamba", "attention"}) %
                                   single_kinds.size()]);
  } else {
    for (const char letter : config.text("hybrid_override_pattern", "ME*-")) {
      if (layer_letters.find(letter) == std::string_view::npos)
        throw InputError(config.where("hybrid_override_pattern"),
                         "write one letter for each layer: M for Mamba, * for attention, - for an "
                         "MLP, E for experts");
      kinds.push_back(single_kinds[layer_letters.find(letter)]);
    }
  }
  constexpr std::size_t most_kinds = 4096;
  if (kinds.empty() || kinds.size() > most_kinds)
    throw InputError(config.where(list), "{} layers are listed; list from 1 to {}", kinds.size(),
                     most_kinds);
  if (config.layers("num_hidden_layers", static_cast<int>(kinds.size())) != std::ssize(kinds))
    throw InputError(config.where("num_hidden_layers"),
                     "layers_block_type or hybrid_override_pattern lists {} layers; change both, "
                     "or remove this key",
                     kinds.size());
  return kinds;
}

}  // namespace

Decoder read_nemotron_h(const Config& config) {
  Decoder decoder = read_decoder(config, {.vocabulary = 131072,
                                          .hidden = 4096,
                                          .intermediate = 21504,
                                          .layers = 1,
                                          .heads = 32,
                                          .kv_heads = 8,
                                          .head_size = 128});
  decoder.kinds = read_single_kinds(config);
  decoder.layers = static_cast<int>(decoder.kinds.size());
  decoder.activation = config.activation("mlp_hidden_act", Activation::relu_squared);
  decoder.tied = false;
  decoder.names = {.attention = "mixer",
                   .recurrent = "mixer",
                   .experts = "mixer",
                   .mlp = {.module = "mixer", .gate = ""},
                   .before_mixer = "norm",
                   .before_mlp = "norm"};
  decoder.norm = NormKind::rms_olmo;
  decoder.mlp_bias = config.flag("mlp_bias", false);
  decoder.fp32_logits = true;
  decoder.mamba = {.sizes = {.heads = config.count("mamba_num_heads", 128),
                             .head_size = config.count("mamba_head_dim", 64),
                             .groups = config.count({"mamba_n_groups", "n_groups"}, 8),
                             .state_size = config.count("ssm_state_size", 128),
                             .chunk = config.count({"mamba_chunk_size", "chunk_size"}, 128)},
                   .taps = config.count({"mamba_d_conv", "conv_kernel"}, 4),
                   .conv_bias = config.flag({"mamba_conv_bias", "use_conv_bias"}, true),
                   .projection_bias = config.flag("use_bias", false)};
  (void)config.divide(decoder.mamba.sizes.heads, decoder.mamba.sizes.groups, "n_groups");
  decoder.experts =
      read_experts(config, {"n_routed_experts", "num_local_experts"},
                   {.experts = 8,
                    .top_k = 2,
                    .width = config.count("moe_intermediate_size", 7688),
                    .shared_width = config.count("moe_shared_expert_intermediate_size", 7688),
                    .routing = Routing::deepseek_v3,
                    .form = ExpertForm::ungated,
                    .shared = {.module = "shared_experts", .gate = ""},
                    .latent = optional_count(config, "moe_latent_size", 0),
                    .adaptable = false});
  return decoder;
}

}  // namespace shardsim::model
