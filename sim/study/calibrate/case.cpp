#include "sim/study/calibrate/case.hpp"

#include <algorithm>
#include <set>

#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"

namespace shardsim::study {
namespace {

/// The PyTorch cases record these too, for the model's own tests.
constexpr auto unscored = std::to_array<std::string_view>(
    {"forward_flops", "resident_bytes", "peak_phase", "phase_peak_bytes", "sdpa_kernels"});

}  // namespace

void read_measured(const Value& measured, Case& into) {
  std::vector<std::string_view> known{"fits", "oom_device", "oom_phase"};
  for (const Figure& figure : figures) known.push_back(figure.metric);
  known.insert(known.end(), unscored.begin(), unscored.end());
  Value::Map kept;
  for (const auto& [key, value] : measured.entries()) {
    if (value.is_null()) continue;
    if (std::ranges::count(known, key) == 0) {
      for (const std::string_view name : known) {
        if (!is_slip_for(key, name) && !(name.starts_with(key + '_'))) continue;
        throw InputError(value.where(), "unknown key {}; did you mean '{}'?", excerpt(key), name);
      }
      into.unknown_figures.push_back(key);
      continue;
    }
    if ((key == "step_time_s" || key.ends_with("_gib")) && value.as_real(0, 1e30) == 0) {
      throw InputError(value.where(),
                       "found 0; give a positive figure, or leave out what was not measured");
    }
    kept.emplace_back(key, value);
  }
  into.measured = Value::map(std::move(kept), measured.where());
}

std::vector<std::string> warnings_of(const std::vector<Case>& cases) {
  std::set<std::string_view> names;
  for (const Case& reference : cases)
    names.insert(reference.unknown_figures.begin(), reference.unknown_figures.end());
  if (names.empty()) return {};
  return {fmt::format("the measured {} cannot be compared with a prediction; ignored",
                      excerpt(joined({names.begin(), names.end()})))};
}

}  // namespace shardsim::study
