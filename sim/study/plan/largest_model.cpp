#include "sim/study/plan/largest_model.hpp"

#include <algorithm>
#include <array>

#include "sim/input/catalogue.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/layouts.hpp"
#include "sim/study/parallel.hpp"
#include "sim/study/state_bytes.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

constexpr std::array<std::string_view, 3> tunings{"full", "lora", "qlora"};

struct CatalogueModel {
  std::string id;
  Count parameters = 0;
};

/// The text generators with unquantised weights, largest first, and one of each size.
std::vector<CatalogueModel> models_by_size(const Value& document, const Library& library) {
  std::vector<CatalogueModel> models;
  for (const std::string_view id : input::catalogue_ids()) {
    const Value config = input::catalogue_config(id).value_or(Value());
    if (config.find("quantization_config") || config.find("vision_config")) continue;
    try {
      const Value alone = Value::map(
          {{"model", Value::text(std::string(id))}, {"cluster", document.at("cluster")}});
      const analysis::Setup setup = prepare(alone, library);
      const model::Facts& facts = setup.model.facts();
      if (facts.decoder_only && facts.head == Head::causal_lm)
        models.push_back({std::string(id), facts.parameters});
    } catch (const InputError&) {
      continue;  // It has to be traced.
    }
  }
  std::ranges::stable_sort(models, std::greater<>(), &CatalogueModel::parameters);
  const auto repeats = std::ranges::unique(models, {}, &CatalogueModel::parameters);
  models.erase(repeats.begin(), repeats.end());
  return models;
}

/// The model and its tuning, with whatever saves memory where `document` leaves it open.
Value::Map lean_settings(const Value& document, const LargestModels::Row& row,
                         const std::string& id) {
  Value::Map set{{"model", Value::text(id)}};
  const auto unless_stated = [&](std::string_view key, const Value& value) {
    if (!document.find_path(key)) set.emplace_back(key, value);
  };
  unless_stated(keys::checkpointing, Value::text("full"));
  unless_stated(keys::loss, Value::text("fused_linear"));
  unless_stated(keys::init, Value::text("sharded"));
  if (!row.offload) unless_stated(keys::optimizer_impl, Value::text("fused"));
  // These two were chosen for the scenario's own framework and pipeline.
  for (const Key key : {keys::no_sync, keys::stage_layers}) {
    if (document.find_path(key)) set.emplace_back(key, Value());
  }
  if (row.tuning == "full") {
    if (document.find_path(keys::lora)) set.emplace_back(keys::lora, Value());
  } else {
    if (!document.get(keys::lora).is_map()) set.emplace_back(keys::lora, Value::boolean(true));
    unless_stated(keys::precision, Value::text("bf16"));
  }
  if (row.tuning == "qlora" || document.find_path(keys::quantize))
    set.emplace_back(keys::quantize, Value::text(row.tuning == "qlora" ? "nf4" : "none"));
  return set;
}

/// Those that need no change to the model's code, and of those the ones that shard most.
std::vector<ParallelLayout> lean_layouts(const analysis::Setup& setup, bool offload) {
  std::vector<ParallelLayout> layouts = candidate_layouts(setup);
  std::erase_if(layouts, [&](const ParallelLayout& layout) {
    return layout.splits_model() || traits_of(layout).own_model_code ||
           layout.tier() != (offload ? Tier::cpu : Tier::none) || !has_room(setup, layout);
  });
  const auto held = [&](const ParallelLayout& layout) {
    const StateBytes state = state_bytes(setup, layout);
    return state.resting + state.gradients + state.gathered;
  };
  std::ranges::stable_sort(layouts, {}, held);
  layouts.resize(std::min<std::size_t>(layouts.size(), 3));
  return layouts;
}

/// Fills in the row if the model fits with room to spare.
bool try_model(LargestModels::Row& row, const std::string& id, const Value& document,
               const Library& library) {
  const Value::Map lean = lean_settings(document, row, id);
  const Value job = with_settings(document, lean);
  for (const ParallelLayout& layout :
       lean_layouts(prepare(job.without("strategy"), library), row.offload)) {
    Value::Map set = lean;
    for (auto& setting : settings_of(layout)) set.push_back(std::move(setting));
    try {
      analysis::Summary summary =
          analysis::summarize(evaluate(with_settings(document, set), library));
      row.was_simulated = true;
      if (summary.verdict != analysis::Verdict::fits) continue;
      row = {row.tuning, row.offload, id, describe(layout), std::move(set), std::move(summary)};
      return true;
    } catch (const InputError& error) {
      row.refusal = error.what();
    }
  }
  return false;
}

void add_warnings(LargestModels& result, const Scenario& given) {
  if (given.given.contains(keys::framework)) {
    result.warnings.emplace_back(
        "strategy.framework is not kept: each row has the layout that takes least memory");
  }
  for (const LargestModels::Row& row : result.rows) {
    if (!row.is_refused()) continue;
    result.warnings.push_back(fmt::format("{}{} is refused: {}", row.tuning,
                                          row.offload ? " with offload" : "", row.refusal));
  }
  const std::vector<std::string>& own = result.rows[result.own].summary.warnings;
  result.warnings.insert(result.warnings.end(), own.begin(), own.end());
}

}  // namespace

LargestModels largest_models(const Value& given, const Library& library) {
  // Any model will do to check the rest of the scenario.
  const Value document = given.without("sweep").with("model", Value::text("qwen2.5-0.5b"));
  const analysis::Setup setup = prepare(document, library);
  const Workload& workload = setup.scenario.workload;
  if (workload.mode != Mode::train) {
    throw InputError(setup.scenario.where(keys::mode),
                     "--largest model is for training; leave this key out");
  }
  LargestModels result{.cluster = setup.cluster.describe()};
  for (const std::string_view tuning : tunings) {
    for (const bool offload : {false, true}) result.rows.push_back({tuning, offload});
  }
  const std::size_t tuning = !workload.lora ? 0 : workload.quantize == Quantize::none ? 1 : 2;
  result.own = 2 * tuning + (layout_of(setup.scenario).tier() == Tier::none ? 0 : 1);
  if (!setup.cluster.placement().type(0).host_memory) {
    result.warnings.emplace_back(
        "the host's RAM is not known, and so sets no limit; set cluster.host_memory");
  }
  const std::vector<CatalogueModel> models = models_by_size(document, library);
  in_parallel(result.rows.size(), 0, [&](std::size_t i) {
    for (const CatalogueModel& model : models) {
      try {
        if (try_model(result.rows[i], model.id, document, library)) return;
      } catch (const InputError& error) {
        result.rows[i].refusal = error.what();
      }
    }
  });
  add_warnings(result, setup.scenario);
  return result;
}

Value to_value(const LargestModels& largest) {
  Value::List rows;
  for (const LargestModels::Row& row : largest.rows) {
    const bool fits = !row.model.empty();
    rows.push_back(Value::map({{"tuning", Value::text(std::string(row.tuning))},
                               {"offload", Value::boolean(row.offload)},
                               {"model", fits ? Value::text(row.model) : Value()},
                               {"set", Value::map(row.set)},
                               {"summary", fits ? to_value(row.summary) : Value()}}));
  }
  return Value::map({{"key", Value::text("model")},
                     {"largest", rows[largest.own].get("model")},
                     {"summary", rows[largest.own].get("summary")},
                     {"rows", Value::list(rows)}});
}

}  // namespace shardsim::study
