#include "tools/python/parcel.hpp"

#include <algorithm>
#include <map>

#include "sim/analysis/simulate.hpp"
#include "sim/base/ids.hpp"
#include "sim/input/scenario/parse.hpp"

namespace shardsim::python {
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

/// Whether a point is valid. Finding out reads every file that it names.
bool prepares(const study::Sweep& sweep, const Value& point, const Library& library) {
  try {
    analysis::prepare(parse_scenario(study::point_document(sweep.base(), point), library), library);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Value pack(const study::Sweep& sweep, const Library& library) {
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
  return Value::map({{"base", sweep.base()},
                     {"files", Value::map({recorder.read.begin(), recorder.read.end()})}});
}

Value PackedLibrary::resolve(PresetKind kind, const Value& reference) const {
  const Value* packed = files_.find(key_of(*this, kind, reference));
  return packed != nullptr ? *packed : StandardLibrary::resolve(kind, reference);
}

}  // namespace shardsim::python
