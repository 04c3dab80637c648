#include "sim/input/file.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/yaml.hpp"
#include "sim/report/json.hpp"
#include "sim/report/plan_report.hpp"
#include "sim/report/yaml.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/store/atomic_file.hpp"
#include "tools/cli/batch.hpp"

namespace shardsim::cli {
namespace {

/// The items of every use of a flag that takes a list.
Value::List list_of(const Arguments& arguments, const std::string& flag) {
  Value::List all;
  for (const std::string& text : arguments.all(flag)) {
    const Value list = parse_list(text, input::place_of(flag));
    all.insert(all.end(), list.items().begin(), list.items().end());
  }
  return all;
}

Value request_of(const Arguments& arguments) {
  const Value prices = arguments.has("--prices") ? input::read_yaml(arguments.text("--prices"),
                                                                    input::place_of("--prices"))
                                                 : Value();
  if (arguments.has("--prices") && prices.is_null()) {
    throw InputError(input::place_of(arguments.text("--prices")),
                     "the file is empty; give it per_gpu_hour or per_node_hour");
  }
  return Value::map({{"tokens", arguments.value("--tokens")},
                     {"machines", Value::list(list_of(arguments, "--machines"))},
                     {"prices", prices},
                     {"deadline", arguments.value("--deadline")},
                     {"budget", arguments.value("--budget")},
                     {"max_gpus", arguments.value("--max-gpus")},
                     {"world_sizes", Value::list(list_of(arguments, "--world-sizes"))},
                     {"keep", Value::list(list_of(arguments, "--keep"))},
                     {"marginal", Value::boolean(arguments.has("--marginal"))},
                     {"exhaustive", Value::boolean(arguments.has("--exhaustive"))},
                     {"all", Value::boolean(arguments.has("--all"))},
                     {"batch_tolerance", arguments.value("--batch-tolerance")},
                     {"jobs", arguments.value("--jobs")}});
}

std::vector<Option> plan_options() {
  return {
      {"--tokens", "COUNT", "Tokens to train on, as in 2e12 or 300B; samples for a vision model"},
      {"--global-batch", "N", "Samples in a step; the scenario's by default"},
      {"--batch-tolerance", "PERCENT",
       "How far a step may miss the global batch where the GPUs do not divide it; 5 by default"},
      {.names = "--machines",
       .value = "A,B",
       .help = "Presets, GPUs, topology files or cluster mappings; the scenario's by default",
       .repeats = true},
      {"--prices", "FILE", "Prices per GPU-hour or node-hour; without them, costs are GPU-hours"},
      {"--deadline", "TIME", "Choose the cheapest that finishes in this time, as in 36h or 14d"},
      {"--budget", "AMOUNT", "Choose the fastest that costs no more"},
      {"--max-gpus", "N", "The largest cluster to try; 512 by default"},
      {"--world-sizes", "N1,N2", "Try just these numbers of GPUs; ranges as in sweep"},
      {.names = "--keep",
       .value = "KEY",
       .help = "Do not search this key, or group of keys; those of --set are kept too",
       .repeats = true},
      {"--marginal", "", "Accept settings that fit by less than the model's error"},
      {"--exhaustive", "", "Simulate every candidate instead of pruning"},
      {"--all", "", "List every cluster that fits, however slow"},
      {"-o,--output", "FILE.h5", "Write the choices as HDF5"},
      {"--csv", "FILE", "Write the choices as CSV"},
      {"--write-scenario", "FILE", "Write the chosen scenario"},
      {"-j,--jobs", "N", "Threads to use; one for each core by default"}};
}

Exit find_largest(const Arguments& arguments) {
  for (const Option& option : plan_options()) {
    if (!arguments.has(option.name())) continue;
    throw InputError({}, "--largest asks about the scenario as it stands; leave out {}",
                     option.name());
  }
  if (study::asks_for_model(arguments.value("--largest"))) {
    const study::LargestModels models =
        with_elapsed_time("searching", [&] { return arguments.job().largest_models(); });
    print_warnings(models.warnings);
    print(arguments.has("--json") ? report::to_json(to_value(models), true) + '\n'
                                  : report::largest_models_report(models));
    return Exit::success;
  }
  const study::Largest largest = arguments.job().largest(arguments.value("--largest"));
  if (arguments.has("--json")) {
    print(report::to_json(to_value(largest), true) + '\n');
  } else {
    print_warnings((largest.fitting ? largest.fitting : largest.failing)->summary.warnings);
    print(report::largest_report(largest));
  }
  return Exit::success;
}

Exit plan(const Arguments& arguments) {
  if (arguments.has("--largest")) return find_largest(arguments);
  Value::Map batch;
  if (arguments.has("--global-batch"))
    batch.emplace_back(keys::global_batch, arguments.value("--global-batch"));
  const api::Job job = arguments.job(batch);
  const Value request = request_of(arguments);
  arguments.check_outputs(Value::list({job.document(), request}));
  ProgressBar bar("clusters");
  const study::Plan plan =
      job.plan(request, arguments.output("--output"), arguments.output("--csv"),
               [&bar](std::size_t finished, std::size_t total) { bar.show(finished, total); });
  bar.clear();
  std::vector<std::string> warnings = plan.warnings;
  if (plan.chosen) {
    const std::vector<std::string>& own = plan.choices[*plan.chosen].summary.warnings;
    warnings.insert(warnings.end(), own.begin(), own.end());
  }
  print_warnings(warnings);
  print(arguments.has("--json") ? report::to_json(to_value(plan), true) + '\n'
                                : report::plan_report(plan, arguments.has("--all")));
  if (!arguments.has("--write-scenario")) return Exit::success;
  if (!plan.chosen) throw std::runtime_error("nothing was chosen, so no scenario is written");
  store::write_file(arguments.text("--write-scenario"),
                    report::scenario_yaml(plan.choices[*plan.chosen].scenario));
  return Exit::success;
}

}  // namespace

Command plan_command() {
  std::vector<Option> options = plan_options();
  options.push_back(
      {"--largest", "batch|seq_len|model", "Instead, find the largest that fits here"});
  options.push_back({"--json", "", "Print the choices as a list of summaries"});
  return {.name = "plan",
          .summary = "Find the cheapest and the fastest clusters and settings for a training run",
          .example =
              "shardsim plan --model llama-3.2-1b --global-batch 64 --tokens 10B --machines "
              "dgx-a100,dgx-h100 --max-gpus 16 --deadline 2d\n"
              "shardsim plan --model llama-3.2-1b --cluster dgx-h100 --largest batch\n"
              "shardsim plan --cluster RTX4090-24GB --set cluster.world_size=1 --largest model",
          .takes_scenario = true,
          .options = std::move(options),
          .run = plan};
}

}  // namespace shardsim::cli
