#include "sim/model/traced/traced_net.hpp"

#include <algorithm>
#include <mutex>

#include "sim/base/text.hpp"
#include "sim/model/traced/player.hpp"
#include "sim/model/traced/program_reader.hpp"
#include "sim/model/traced/variant.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::model {
namespace {

constexpr Count graph_version = 1;

class TracedNet final : public Net {
 public:
  TracedNet(const Scope& root, Value graph)
      : graph_(std::move(graph)),
        weights_(traced::register_weights(root, graph_)),
        reader_(graph_) {}

  Output forward(Trace& trace) const override {
    const Value& variant = choose_variant(graph_, trace.workload(), trace.settings());
    std::unique_lock lock(mutex_);
    const traced::Program& program = reader_.model_program(variant.at("program"));
    lock.unlock();
    return traced::play(trace, program, weights_, variant.where());
  }

  [[nodiscard]] bool has_language_head() const {
    return std::ranges::any_of(weights_.modules,
                               [](const auto& module) { return module.head.has_value(); });
  }

 private:
  Value graph_;
  traced::TracedWeights weights_;
  mutable std::mutex mutex_;
  mutable traced::ProgramReader reader_;
};

void check_format(const Value& graph) {
  const Value& version = graph.at("version");
  if (version.as_count(1, 1 << 24) > graph_version)
    throw InputError(
        version.where(),
        "this traced graph has version {}, and this shardsim reads {}; upgrade shardsim",
        version.to_string(), graph_version);
  graph.allow_only({"format",
                    "version",
                    "name",
                    "software",
                    "model_type",
                    "_class_name",
                    "_name_or_path",
                    "head",
                    "hidden_size",
                    "vocab_size",
                    "dtype",
                    "torch_dtype",
                    "quantization_config",
                    "length",
                    "target_length",
                    "warnings",
                    "buffer_bytes",
                    "graphs",
                    "modules",
                    "parameters",
                    "sizes",
                    "kernels",
                    "backwards",
                    "programs"});
}

Count count_in(const Value& entries, std::string_view key) {
  const Value count = entries.get(key);
  return count.is_null() ? 0 : count.as_count(0, limits::micro_batch_tokens);
}

void read_facts(const Scope& root, const Value& graph) {
  Facts& facts = root.facts();
  facts.architecture = "traced graph";
  facts.traced = true;
  facts.hidden = count_in(graph, "hidden_size");
  facts.vocabulary = count_in(graph, "vocab_size");
  facts.seq_len = count_in(graph, "length");
  facts.takes_tokens = facts.seq_len > 0;
  if (const Value* head = graph.find("head"))
    facts.head = static_cast<Head>(head->as_choice(
        {"usual", "causal_lm", "masked_lm", "classification", "question_answering"}));
  const Value::List& variants = graph.at("graphs").items();
  if (!variants.empty()) facts.max_positions = count_in(variants.back(), "longest");
  facts.warnings = tracer_warnings(graph);
}

void refuse_what_cannot_apply(const Scope& root, const Value& graph, bool has_language_head) {
  const Scenario& scenario = root.scenario();
  const Workload& w = scenario.workload;
  const Strategy& s = scenario.strategy;
  const auto refuse = [&](bool applies, Key key, std::string_view what, std::string_view remedy) {
    if (applies)
      throw InputError(scenario.where(key), "{} cannot be applied to a traced model; {}", what,
                       remedy);
  };
  constexpr std::string_view shard = "set it to 1, and shard with FSDP or ZeRO";
  refuse(s.tp > 1, keys::tp, "tensor parallelism", shard);
  refuse(s.pp > 1 || s.virtual_stages > 1, keys::pp, "a pipeline", shard);
  refuse(s.cp > 1, keys::cp, "context parallelism", shard);
  refuse(s.ep > 1, keys::ep, "expert parallelism", shard);
  refuse(root.blueprint().megatron_core(), keys::framework,
         "a framework with model code of its own", "choose a data-parallel one");
  refuse(w.mode == Mode::generate, keys::mode, "generation", "use train or eval");
  refuse(w.kernels != Kernels::eager, keys::kernels, "fusing kernels",
         "set it to eager, which is an upper bound");
  refuse(w.loss != Loss::standard && !has_language_head, keys::loss, "another loss",
         "set it to standard");
  constexpr std::string_view own_inputs = "trace it as file.py:function, with such inputs";
  refuse(w.images.has_value(), keys::images, "a number of images", own_inputs);
  refuse(!w.input_shape.empty(), keys::input_shape, "another shape", own_inputs);
  refuse(w.head != Head::usual && w.head != root.facts().head, keys::head, "another head",
         "trace it again with --head");
  refuse(w.target_len && *w.target_len != count_in(graph, "target_length"), keys::target_len,
         "a decoder's own length",
         "trace an encoder-decoder of text with --target-len; for speech, seq_len is that length");
}

void warn_of_variants(const Scope& root, const Value& graph) {
  const Workload& workload = root.workload();
  Facts& facts = root.facts();
  const Count length = workload.seq_len.max > 0 ? workload.seq_len.max : facts.seq_len;
  bool has_one_attention = false, has_window = false, approximate = false;
  Count probed = 0;
  for (const Value& variant : graph.at("graphs").items()) {
    const Count shortest = count_in(variant, "shortest"), longest = count_in(variant, "longest");
    if (length < shortest || (longest > 0 && length > longest)) continue;
    has_one_attention = variant.at("attention").as_text() == "any";
    has_window = shortest > 1;
    approximate = approximate || variant.at("approximate").as_bool();
    probed = count_in(variant, "probed");
  }
  if (approximate)
    facts.warnings.push_back(
        "traced model: its code takes other paths at other sizes, so its memory scales only "
        "approximately" +
        (probed > 0
             ? fmt::format(" from {} tokens; `shardsim trace --seq-len` probes nearer to yours",
                           probed)
             : ""));
  if (has_one_attention && root.scenario().given.contains(keys::attention) &&
      workload.attention != Attention::eager)
    facts.warnings.emplace_back(
        "workload.attention has no effect: the traced model attends in one way only");
  else if (workload.attention == Attention::flash && has_window)
    facts.warnings.emplace_back(
        "workload.attention: a traced model runs flash as sdpa, which stores a mask for its window "
        "and is slower");
}

void warn_of_settings(const Scope& root, const Value& graph, bool has_language_head) {
  const Scenario& scenario = root.scenario();
  const Workload& workload = scenario.workload;
  std::vector<std::string>& warnings = root.facts().warnings;
  if (workload.padding)
    warnings.emplace_back(
        "workload.padding has no effect: the model was traced with batches of its own");
  if (has_language_head && scenario.behaviours.builds_cache_in_training &&
      workload.mode == Mode::train && workload.checkpointing.kind == Checkpointing::Kind::none)
    warnings.emplace_back("workload.use_cache: a traced model fills no KV cache while it trains");
  for (std::size_t i = 0; i < library_names.size(); ++i) {
    const Value traced_with = graph.at("software").get(library_names[i]);
    if (scenario.given.contains(keys::versions[i]) && !traced_with.is_null() &&
        !traced_with.as_text().starts_with(scenario.software.versions[i]))
      warnings.push_back(fmt::format("{}: the model's own code was traced with {}",
                                     keys::versions[i], excerpt(traced_with.as_text())));
  }
  if (workload.quantize == Quantize::none) return;
  double in_blocks = 0, whole = 0;
  for (const ParameterSpec& spec : root.blueprint().parameters) {
    if (root.blueprint().modules[index(spec.parameter.module)].layer < 0 || spec.parameter.adapter)
      continue;
    in_blocks += static_cast<double>(spec.total);
    if (spec.parameter.quantized_bytes == 0) whole += static_cast<double>(spec.total);
  }
  if (10 * whole > in_blocks)
    warnings.push_back(
        fmt::format("workload.quantize acts on a traced model's linear layers only; {:.0f}% of its "
                    "blocks' weights stay as they are",
                    100 * whole / in_blocks));
}

}  // namespace

std::unique_ptr<Net> build_traced(const Scope& root, const Value& graph) {
  check_format(graph);
  read_facts(root, graph);
  auto net = std::make_unique<TracedNet>(root, graph);
  refuse_what_cannot_apply(root, graph, net->has_language_head());
  warn_of_variants(root, graph);
  warn_of_settings(root, graph, net->has_language_head());
  return net;
}

}  // namespace shardsim::model
