#include "sim/api/portable_sweep.hpp"

#include <algorithm>
#include <map>

#include "sim/analysis/simulate.hpp"
#include "sim/base/ids.hpp"
#include "sim/import/rules.hpp"
#include "sim/input/file.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/yaml.hpp"
#include "sim/report/json.hpp"

namespace shardsim::api {
namespace {

/// Empty for a mapping or a preset, which every worker has.
std::string key_of(const Library& library, PresetKind kind, const Value& reference) {
  if (reference.is_map() || library.preset(kind, reference.as_text())) return {};
  return fmt::format("{} {}", index(kind), reference.as_text());
}

class RecordingLibrary : public input::StandardLibrary {
 public:
  explicit RecordingLibrary(const Library& source) : source_(source) {}

  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override {
    Value document = source_.resolve(kind, reference);
    const std::string key = key_of(*this, kind, reference);
    if (!key.empty() && read.emplace(key, document).first->second != document) {
      ambiguous = reference;
    }
    return document;
  }

  mutable std::map<std::string, Value> read;
  mutable Value ambiguous;  ///< A relative path that stands for two files.

 private:
  const Library& source_;
};

/// Reads no file that `files` holds.
class PackedLibrary : public input::StandardLibrary {
 public:
  explicit PackedLibrary(Value files) : files_(std::move(files)) {}

  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override {
    const Value* packed = files_.find(key_of(*this, kind, reference));
    return packed != nullptr ? *packed : StandardLibrary::resolve(kind, reference);
  }

 private:
  Value files_;
};

/// Whether a point is valid. Finding out reads every file that it names.
bool prepares(const study::Sweep& sweep, const Value& point, const Library& library) {
  try {
    analysis::prepare(importers::read_scenario(sweep.document(point), library), library);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

std::string pack_sweep(const study::Sweep& sweep, const Library& library) {
  // The files of a point follow from its values one by one, so it is enough to prepare, for each
  // value that is no number, one valid point that has it.
  const RecordingLibrary recorder(library);
  std::map<std::string, bool> covered;
  for (std::size_t i = 0; i < sweep.size(); ++i) {
    const Value point = sweep.point(i);
    std::vector<bool*> flags{&covered[""]};
    for (const auto& [key, value] : point.entries()) {
      if (value.is_map() || value.kind() == Value::Kind::text) {
        flags.push_back(&covered[key + value.to_string()]);
      }
    }
    const bool known =
        std::all_of(flags.begin(), flags.end(), [](const bool* flag) { return *flag; });
    if (known || !prepares(sweep, point, recorder)) continue;
    for (bool* flag : flags) *flag = true;
  }
  if (!recorder.ambiguous.is_null()) {
    throw InputError(recorder.ambiguous.where(),
                     "'{}' names two different files in this sweep; give one an absolute path",
                     recorder.ambiguous.as_text());
  }
  return report::to_json(
      Value::map({{"base", sweep.base()},
                  {"files", Value::map({recorder.read.begin(), recorder.read.end()})}}));
}

std::string pack_point(const study::Sweep& sweep, std::size_t index, const Library& library) {
  const Value point = sweep.point(index);
  Value::Map packed{{"point", point}};
  if (sweep.has_imports()) {
    try {
      const Scenario scenario = importers::read_scenario(sweep.document(point), library);
      Value::List warnings;
      for (const std::string& text : scenario.warnings) warnings.push_back(Value::text(text));
      packed.emplace_back("document",
                          scenario_document(scenario).with("warnings", Value::list(warnings)));
    } catch (const InputError& error) {
      packed.emplace_back("error", Value::text(error.what()));
    }
  }
  return report::to_json(Value::map(std::move(packed)));
}

std::vector<std::string> simulate_packed(const std::string& sweep,
                                         const std::vector<std::string>& points) {
  const Value shared = input::parse_yaml_at(sweep, input::place_of("scenario"));
  const PackedLibrary library(shared.at("files"));
  std::vector<std::string> rows;
  rows.reserve(points.size());
  analysis::SharedWork work;
  for (const std::string& text : points) {
    const Value packed = input::parse_yaml_at(text, input::place_of("vary"));
    const Value& point = packed.at("point");
    const auto document = [&] {
      if (const Value* error = packed.find("error")) throw InputError({}, "{}", error->as_text());
      const Value* own = packed.find("document");
      return own != nullptr ? *own : with_settings(shared.at("base"), point.entries());
    };
    rows.push_back(report::to_json(study::simulate_point(point, document, library, work)));
  }
  return rows;
}

}  // namespace shardsim::api
