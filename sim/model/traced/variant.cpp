#include "sim/model/traced/variant.hpp"

#include "sim/scenario/limits.hpp"

namespace shardsim::model {

bool is_traced_graph(const Value& document) {
  const Value format = document.get("format");
  return format.kind() == Value::Kind::text && format.as_text() == "shardsim-graph";
}

std::vector<std::string> tracer_warnings(const Value& graph) {
  std::vector<std::string> warnings;
  for (const Value& warning : graph.at("warnings").items()) {
    std::string text = "traced model: " + warning.as_text();
    std::erase_if(text, [](unsigned char c) { return c < ' '; });
    warnings.push_back(std::move(text));
  }
  return warnings;
}

const char* precision_variant(bool half_weights, bool autocast) {
  if (autocast) return half_weights ? "half-autocast" : "fp32-autocast";
  return half_weights ? "half" : "fp32";
}

const char* attention_variant(Attention attention) {
  return attention == Attention::eager ? "eager" : "sdpa";
}

const Value& choose_variant(const Value& graph, const Workload& workload,
                            const TraceSettings& settings) {
  const char* precision = precision_variant(weight_dtype(workload, settings) != Dtype::fp32,
                                            settings.autocast.has_value());
  const char* attention = attention_variant(workload.attention);
  for (const Value& variant : graph.at("graphs").items()) {
    const std::string attends = variant.at("attention").as_text();
    const Count longest = variant.at("longest").as_count(0, limits::micro_batch_tokens);
    if (variant.at("precision").as_text() == precision &&
        (attends == attention || attends == "any") &&
        (variant.at("batch").as_choice({"one", "many"}) == 0) == (settings.micro_batch == 1) &&
        variant.at("shortest").as_count(0, limits::micro_batch_tokens) <= settings.seq_len &&
        (longest == 0 || settings.seq_len <= longest))
      return variant;
  }
  throw InputError(graph.at("graphs").where(),
                   "this job needs the model with `--precision {} --attention {}`, which was not "
                   "traced; run `shardsim trace` with those flags, or with none",
                   precision, attention);
}

}  // namespace shardsim::model
