#include <algorithm>

#include "sim/analysis/simulate.hpp"
#include "sim/base/text.hpp"
#include "sim/import/rules.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/program/dump.hpp"
#include "sim/report/json.hpp"
#include "sim/report/yaml.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

/// Of one rank of each pipeline stage, for one micro-batch.
std::vector<model::LayerRow> layer_rows(const analysis::Setup& setup) {
  const Strategy& layout = setup.scenario.strategy;
  std::vector<model::LayerRow> rows;
  for (int stage = 0; stage < layout.pp * layout.virtual_stages; ++stage) {
    const auto part =
        setup.model.layer_table(job::trace_settings(setup.scenario, setup.model, stage));
    rows.insert(rows.end(), part.begin(), part.end());
  }
  return rows;
}

Value layers_value(const std::vector<model::LayerRow>& rows) {
  Value::List layers;
  for (const model::LayerRow& row : rows) {
    layers.push_back(Value::map({{"name", Value::text(row.name)},
                                 {"parameters", Value::integer(row.parameters)},
                                 {"forward_flops", Value::integer(row.forward_flops)},
                                 {"saved_bytes", Value::integer(row.saved_bytes)}}));
  }
  return Value::list(std::move(layers));
}

std::string layers_table(std::vector<model::LayerRow> rows) {
  model::LayerRow total{"total"};
  std::size_t width = total.name.size();
  for (const model::LayerRow& row : rows) {
    total.parameters += row.parameters;
    total.forward_flops += row.forward_flops;
    total.saved_bytes += row.saved_bytes;
    width = std::max(width, row.name.size());
  }
  rows.push_back(total);
  std::string text = fmt::format("{:<{}}  {:>14}  {:>14}  {:>12}\n", "layer", width, "parameters",
                                 "forward GFLOP", "saved");
  for (const model::LayerRow& row : rows) {
    text += fmt::format("{:<{}}  {:>14}  {:>14.3f}  {:>12}\n", printable(row.name), width,
                        row.parameters, static_cast<double>(row.forward_flops) / 1e9,
                        format_bytes(row.saved_bytes));
  }
  return text;
}

Exit show(const Arguments& arguments) {
  const bool json = arguments.has("--json");
  if (arguments.has("--program") && (json || arguments.has("--layers"))) {
    throw InputError({}, "--program cannot be combined with {}; leave one of them out",
                     json ? "--json" : "--layers");
  }
  const api::Job job = arguments.job();
  const analysis::Setup setup = job.setup();
  print_warnings(setup.scenario.warnings);
  if (arguments.has("--program")) {
    print(program::dump(job::lower(setup.scenario, setup.model, setup.platform()).program));
    return Exit::success;
  }
  if (arguments.has("--layers")) {
    const std::vector<model::LayerRow> rows = layer_rows(setup);
    print(json ? report::to_json(layers_value(rows), true) + '\n' : layers_table(rows));
    return Exit::success;
  }
  Value document = shown_document(setup.scenario);
  // These would not arise again from the printed scenario.
  if (const Value* warnings = job.document().find("warnings");
      warnings && warnings->is_list() && !warnings->items().empty())
    document = document.with("warnings", *warnings);
  print(json ? report::to_json(document, true) + '\n' : report::scenario_yaml(document, true));
  return Exit::success;
}

}  // namespace

Command show_command() {
  return {
      .name = "show",
      .summary = "Print the scenario with every default filled in, and where each value came from",
      .example =
          "shardsim show --model llama-2-7b --cluster dgx-h100 --set strategy=deepspeed_stage_3\n"
          "shardsim show --model resnet50 --cluster L4-24GB --layers",
      .takes_scenario = true,
      .options = {{"--json", "", "Print JSON instead"},
                  {"--layers", "", "Print each layer's parameters, FLOPs and saved bytes instead"},
                  {"--program", "", "Print the instructions that each rank runs instead"}},
      .run = show};
}

}  // namespace shardsim::cli
