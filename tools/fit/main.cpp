#include <algorithm>
#include <cstdio>
#include <map>

#include "sim/input/library.hpp"
#include "sim/report/yaml.hpp"
#include "sim/store/atomic_file.hpp"
#include "tools/fit/fits.hpp"

namespace shardsim::fit {

std::vector<std::string> Overlay::names(PresetKind kind) const {
  return input::standard_library().names(kind);
}

std::optional<Value> Overlay::preset(PresetKind kind, std::string_view name) const {
  if (kind == PresetKind::constants && name == file_) return document_;
  return input::standard_library().preset(kind, name);
}

Value Overlay::resolve(PresetKind kind, const Value& reference) const {
  return input::standard_library().resolve(kind, reference);
}

Knobs::Knobs(const std::vector<study::Experiment>& experiments) : experiments_(experiments) {
  for (const study::Experiment& experiment : experiments)
    scopes_.push_back(scopes_of(experiment, input::standard_library()));
}

void Knobs::add(const std::string& name, const Spreads& spreads,
                bool (*informs)(const study::Timing&)) {
  const Value base = input::standard_library().preset(PresetKind::constants, "base").value();
  std::map<std::string, int> added;
  for (std::size_t i = 0; i < experiments_.size(); ++i) {
    const std::vector<study::Timing>& timings = experiments_[i].timings;
    if (informs != nullptr && std::none_of(timings.begin(), timings.end(), informs)) continue;
    int parent = -1;
    double start = 0;
    for (const auto& [section, spread] : {std::pair{"all", spreads.all},
                                          {"architectures", spreads.architecture},
                                          {"gpus", spreads.gpu},
                                          {"networks", spreads.network}}) {
      const auto scope = std::find_if(
          scopes_[i].begin(), scopes_[i].end(),
          [prefix = section](const std::string& text) { return text.starts_with(prefix); });
      if (scope == scopes_[i].end()) continue;
      if (const Value* value = base.find_path(*scope + "." + name)) start = value->as_real(0, 1e9);
      if (spread == 0 || start == 0) continue;
      const auto [entry, is_new] = added.try_emplace(*scope, static_cast<int>(knobs_.size()));
      if (is_new) knobs_.push_back(study::knob_for(*scope, name, start, spread, parent));
      parent = entry->second;
    }
  }
}

study::Fit Knobs::fit(const std::string& file) const {
  const auto trial = [file](const study::Experiment& experiment, const Value& document) {
    return log_errors(experiment, Overlay(file, document));
  };
  return {experiments_, knobs_, Value::map({{"version", Value::integer(1)}}), trial,
          input::standard_library()};
}

void write_constants(const std::string& folder, const std::string& file, const std::string& comment,
                     const Value& document) {
  store::write_file(fmt::format("{}/{}.yaml", folder, file),
                    fmt::format("{}# Written by fit_constants (docs/accuracy.md); do not edit.\n{}",
                                comment, report::scenario_yaml(document)));
}

}  // namespace shardsim::fit

int main(int argc, char** argv) {
  using namespace shardsim::fit;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() == 3 && words[0] == "kernels") {
      fit_kernels(words[2], words[1]);
    } else if (words.size() == 3 && words[0] == "collectives") {
      fit_collectives(words[2], words[1]);
    } else if (words.size() >= 3 && words[0] == "runs") {
      fit_runs({words.begin() + 2, words.end()}, words[1]);
    } else {
      std::fputs("usage: fit_constants kernels|collectives|runs OUTPUT_FOLDER MEASUREMENTS...\n",
                 stderr);
      return 2;
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
