#include "sim/input/scenario/model_defaults.hpp"

#include "sim/base/text.hpp"
#include "sim/model/model.hpp"
#include "sim/model/quantization.hpp"
#include "sim/model/traced/variant.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim {
namespace {

/// Of the catalogue's entry that a config comes from; or empty.
std::string_view catalogue_id(const Value& config) {
  const Value* type = config.find("model_type");
  if (type == nullptr || !type->where().source) return {};
  const std::string_view source = *type->where().source;
  return source.starts_with(catalogue_source) ? source.substr(catalogue_source.size()) : "";
}

void take_quantization(Scenario& scenario) {
  if (scenario.given.contains(keys::quantize)) return;
  Workload& workload = scenario.workload;
  const model::Quantization stored = model::stored_quantization(scenario.model.document);
  if (!stored.unknown_method.empty()) {
    scenario.warnings.push_back(
        fmt::format("the model's quantization_config ({}) is not modelled, so its weights follow "
                    "workload.precision; set workload.quantize to the nearest kind",
                    excerpt(stored.unknown_method)));
  }
  if (stored.kind == Quantize::none) return;
  const bool trains = workload.mode == Mode::train;
  if (trains && !workload.lora) {
    scenario.warnings.push_back(fmt::format(
        "the model's quantization_config stores it in {}, which cannot be trained, so its weights "
        "are taken to be dequantised as they load; with workload.lora they stay as they are",
        name_of(stored.kind)));
    return;
  }
  workload.quantize = stored.kind;
  if (trains && (stored.kind == Quantize::fp8 || stored.kind == Quantize::mxfp4)) {
    scenario.warnings.push_back(fmt::format(
        "the weights stay in {}, as the model's quantization_config says, but transformers has no "
        "backward for them; if your recipe dequantises them, set workload.quantize to none",
        name_of(stored.kind)));
  }
}

/// The precisions that some framework could run this workload in.
Value precisions_to_trace(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const bool mixed = is_mixed(workload.precision);
  const bool half = compute_dtype(workload.precision) != Dtype::fp32;
  const bool autocast = workload.autocast ? workload.autocast != Autocast::none : mixed;
  Value::List names;
  const auto add = [&](bool wanted, bool half_weights, bool under_autocast) {
    if (wanted)
      names.push_back(Value::text(model::precision_variant(half_weights, under_autocast)));
  };
  add(mixed || !half, false, autocast);
  add(half || autocast, true, autocast);
  add(mixed && !workload.autocast, true, false);
  return Value::list(std::move(names));
}

Value trace_request(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  Value request = Value()
                      .with("config", scenario.model.document.without("_name_or_path"))
                      .with("name", Value::text("model"))
                      .with("precisions", precisions_to_trace(scenario))
                      .with("attention", Value::text(model::attention_variant(workload.attention)));
  if (workload.head != Head::usual)
    request = request.with("head", Value::text(std::string(name_of(workload.head))));
  if (workload.target_len)
    request = request.with("target_length", Value::integer(*workload.target_len));
  return request;
}

}  // namespace

void complete_model(Scenario& scenario, const Library& library) {
  ModelSettings& model = scenario.model;
  if (const std::string_view id = catalogue_id(model.document); !id.empty()) {
    scenario.warnings.push_back(fmt::format(
        "the model is matched by its name, not read from a file: its shape is that of {} in the "
        "built-in catalogue. Give its config.json if yours differs",
        id));
  }
  take_quantization(scenario);
  if (model::is_traced_graph(model.document)) {
    model.graph = model.document;
  } else if (const Value unknown = model::why_not_built_in(model.document); !unknown.is_null()) {
    model.graph = library.traced(trace_request(scenario), unknown);
  }
}

}  // namespace shardsim
