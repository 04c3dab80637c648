// A libFuzzer target for each reader, chosen by `--target=NAME`. InputError is the one way in which
// a reader may give up.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>

#include "sim/analysis/simulate.hpp"
#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/hardware/node_report.hpp"
#include "sim/import/launchers/accelerate.hpp"
#include "sim/import/messages/oom_message.hpp"
#include "sim/import/patch/writer.hpp"
#include "sim/import/profiles/profile.hpp"
#include "sim/import/recipes/deepspeed.hpp"
#include "sim/import/rules.hpp"
#include "sim/import/translate.hpp"
#include "sim/input/file.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/toml.hpp"
#include "sim/input/yaml.hpp"
#include "sim/model/model.hpp"
#include "sim/report/yaml.hpp"
#include "sim/store/journal.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "sim/study/plan/prices.hpp"
#include "sim/study/sweep/sweep.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::fuzz {
namespace {

/// Keeps made-up paths away from the file system.
class PresetsOnly final : public input::StandardLibrary {
 public:
  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override {
    if (!reference.is_map() && !preset(kind, reference.as_text())) {
      throw InputError(reference.where(), "no such preset");
    }
    return StandardLibrary::resolve(kind, reference);
  }
  [[nodiscard]] Value traced(const Value& /*request*/, const Value& unknown) const override {
    throw InputError(unknown.where(), "no tracer");
  }
};

Scenario with_any_model(const Value& document) {
  return parse_scenario(document.with("model", Value::text("gpt2")), PresetsOnly());
}

/// Importers leave most checks to the scenario's parser.
void parse_translated(const importers::Translation& translation) {
  with_any_model(overlaid(translation.assumed, translation.stated));
}

void build_cluster(const Scenario& scenario) {
  ensure(topology::Cluster(scenario, PresetsOnly()).world_size() > 0, "a cluster has a GPU");
}

/// Text encodings, YAML, JSON, and numbers with units.
void read_document(const std::string& text) {
  parse_bytes(text);
  parse_rate(text);
  const Value document = input::parse_yaml(text);
  if (!document.is_map() && !document.is_list()) {
    ensure(document.as_count(0, 1'000'000'000'000'000'000) >= 0 && document.as_bytes() >= 0,
           "counts and sizes stay within their bounds");
  }
  input::parse_yaml(document.to_string());
}

/// A scenario, then one `--set` after a form feed. What `show` prints must read back the same.
void read_scenario(const std::string& text) {
  const PresetsOnly library;
  const std::size_t feed = text.find('\f'), equals = text.find('=', feed);
  Value document = overlaid({}, input::parse_yaml(text.substr(0, feed)));
  if (equals != std::string::npos) {
    document = with_setting(document, text.substr(feed + 1, equals - feed - 1),
                            input::parse_yaml(text.substr(equals + 1)));
  }
  const Value shown = scenario_document(parse_scenario(document, library));
  const Value again = scenario_document(
      parse_scenario(input::parse_yaml(report::scenario_yaml(shown, true)), library));
  for (const char* group : {"workload", "strategy", "allocator"}) {
    ensure(again.at(group) == shown.at(group), "a shown scenario reads back the same");
  }
}

/// An accelerate file, a DeepSpeed file, or both with a form feed between them.
void read_configuration(const std::string& text) {
  importers::Translation translation;
  for (const std::string_view part : split(text, '\f')) {
    const Value config = input::parse_yaml(part);
    (config.find("distributed_type") ? importers::import_accelerate : importers::import_deepspeed)(
        config, translation);
  }
  parse_translated(translation);
}

/// Paths lose their folders, so that only the working directory is read.
void read_launch(const std::string& text) {
  std::string command = text;
  std::replace(command.begin(), command.end(), '/', '_');
  parse_translated(importers::translate({.launch = Value::text(command)}, PresetsOnly()));
}

void read_toml(const std::string& text) { input::parse_toml(input::decode_text(text, {}), "text"); }

void read_trace(const std::string& text) {
  std::istringstream json(text);
  importers::parse_profile(json, "text");
}

/// A recipe or a script as the positional file, and a change written into it.
void read_recipe(const std::string& text) {
  const PresetsOnly library;
  importers::ScenarioSources sources{
      .model = Value::text("gpt2"), .cluster = Value::text("dgx-a100"), .file = "job"};
  std::string& file = sources.texts["job"] = input::decode_text(text, {});
  std::ranges::replace(file, '/', '_');
  const importers::LoadedScenario job(sources, library);
  const Value::Map change{{keys::micro_batch, Value::integer(3)},
                          {keys::checkpointing, Value::text("none")},
                          {keys::expandable_segments, Value::boolean(true)}};
  const Scenario changed = importers::read_scenario(with_settings(job.document(), change), library);
  importers::load_scenario(importers::JobWriter(job).written(change, {changed, 24}), library);
}

/// A Hugging Face config or a layer graph.
void read_model(const std::string& text) {
  const Scenario scenario =
      parse_scenario(Value().with("model", input::parse_yaml(text)), PresetsOnly());
  ensure(model::Model(scenario).facts().parameters >= 0, "no count overflows");
}

/// A traced graph, which is played in several ways and simulated.
void read_graph(const std::string& text) {
  const PresetsOnly library;
  const Value graph = input::parse_yaml(text);
  for (const char* job :
       {"{workload: {precision: bf16, micro_batch: 2}}",
        "{workload: {precision: bf16, checkpointing: full, lora: {targets: all-linear}}}",
        "{workload: {precision: bf16}, cluster: {world_size: 2}, strategy: {framework: fsdp2}}",
        "{workload: {precision: bf16}, cluster: {world_size: 2}, strategy: {framework: deepspeed, "
        "zero_stage: 3}}"}) {
    const Value document = input::parse_yaml(job)
                               .with("model", graph)
                               .with("cluster.gpu", Value::text("H100-SXM-80GB"));
    analysis::simulate(analysis::prepare(parse_scenario(document, library), library));
  }
}

/// The `cluster` of a scenario, with any topology and GPU documents inside it.
void read_topology(const std::string& text) {
  build_cluster(with_any_model(Value().with("cluster", input::parse_yaml(text))));
}

/// `nvidia-smi topo -m` output or NCCL's XML, and the cluster that is made of it.
void read_node_report(const std::string& text) {
  Scenario scenario;
  scenario.cluster.machine =
      importers::import_topology(input::decode_text(text, {}), "text", {}, PresetsOnly()).document;
  build_cluster(scenario);
}

/// nccl-tests output, a table of timings, or reference cases that name no files.
void read_measurements(const std::string& text) {
  const std::string decoded = input::decode_text(text, {});
  if (decoded.starts_with('#')) {
    study::parse_nccl_tests(decoded, "text");
  } else if (!decoded.starts_with('{') && !decoded.starts_with('[')) {
    study::parse_timings(decoded, "text");
  } else if (decoded.find_first_of("/\\") == std::string::npos) {
    study::parse_cases(decoded, "text", PresetsOnly());
  }
}

void read_oom_message(const std::string& text) { importers::parse_oom_message(text, {}); }

/// A `sweep` block with its ranges, or prices.
void read_study(const std::string& text) {
  const Value document = input::parse_yaml(text);
  if (document.find("sweep")) {
    const study::Sweep sweep({{.document = document}, input::standard_library()});
    static_cast<void>(sweep.document(sweep.point(sweep.size() - 1)));
  } else {
    const study::Prices prices(document);
  }
}

/// A sweep's journal in the working directory: the text as a whole record, and then as damage.
void read_journal(const std::string& text) {
  const store::Journal::Record whole(1, text, {Value::integer(7), Value::text(text)});
  std::ofstream("journal", std::ios::binary) << "identity\n" << whole.bytes << text;
  const store::Journal journal("journal", 2);
  ensure(journal.has(1) && journal.json(1) == text && journal.scalar(1, 1).as_text() == text,
         "damage costs no earlier record");
}

using Target = void (*)(const std::string&);

Target target_named(std::string_view name) {
  for (const auto& [known, target] :
       {std::pair<std::string_view, Target>{"document", read_document},
        {"scenario", read_scenario},
        {"configuration", read_configuration},
        {"launch", read_launch},
        {"toml", read_toml},
        {"profile", read_trace},
        {"recipe", read_recipe},
        {"model", read_model},
        {"graph", read_graph},
        {"topology", read_topology},
        {"node_report", read_node_report},
        {"measurements", read_measurements},
        {"oom_message", read_oom_message},
        {"study", read_study},
        {"journal", read_journal}}) {
    if (name == known) return target;
  }
  return nullptr;
}

Target chosen = nullptr;

}  // namespace
}  // namespace shardsim::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace shardsim::fuzz;
  constexpr std::string_view flag = "--target=";
  for (const std::string_view word : std::span(*argv, static_cast<std::size_t>(*argc))) {
    if (word.starts_with(flag)) chosen = target_named(word.substr(flag.size()));
  }
  if (chosen) return 0;
  std::fputs("give --target=NAME, with the name of a folder in tools/fuzz/seeds\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    shardsim::fuzz::chosen(std::string(data, data + size));
  } catch (const shardsim::InputError&) {
    return 0;
  }
  return 0;
}
