#include "sim/import/messages/requirements.hpp"

#include <algorithm>
#include <regex>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/software/release.hpp"
#include "sim/software/software.hpp"

namespace shardsim::importers {
namespace {

constexpr std::size_t longest_line = 300;

struct Requirement {
  std::string name;
  std::string version;  ///< Empty unless it is pinned.
};

/// The forms are `torch==2.4.1+cu121`, `[pip3] torch==2.4.1`, `torch   2.4.1`, `-
/// torch=2.4.1=py311`, `PyTorch version: 2.4.1`, ``- `transformers` version: 4.46.0`` and `torch @
/// ...torch-2.4.1-cp311.whl`.
std::optional<Requirement> requirement_in(std::string_view written) {
  static const std::regex named(
      R"(^(?:\[\w+\]|-)?\s*[`"']?([a-z][\w.-]*)`?(?:\[[^\]]*\])?(?: version)?\s*(.*)$)");
  static const std::regex pinned(R"(^(?:={1,3}|:)?\s*(\d[\w.+!*]*))");
  static const std::regex wheel(R"(^@.*/[\w.]+-(\d[\w.]*)[^/]*\.whl)");
  const std::string line =
      lower_case(trimmed(written.substr(0, written.find('#'))).substr(0, longest_line));
  std::smatch parts, version;
  if (!std::regex_match(line, parts, named)) return std::nullopt;
  const std::string rest = parts.str(2);
  const bool is_pinned =
      std::regex_search(rest, version, pinned) || std::regex_search(rest, version, wheel);
  std::string text = is_pinned ? version.str(1) : "";
  if (text.ends_with(".*")) text.resize(text.size() - 2);
  return Requirement{parts.str(1) == "pytorch" ? "torch" : parts.str(1), text};
}

}  // namespace

Value read_requirements(std::string_view text, const std::string& source) {
  Value document = Value::map({}, input::place_of(source));
  std::array<Where, library_names.size()> unpinned;
  Where place = document.where();
  for (const std::string_view line : split(text, '\n')) {
    ++place.line;
    const std::optional<Requirement> found = requirement_in(line);
    if (!found) continue;
    const auto library = static_cast<std::size_t>(std::ranges::find(library_names, found->name) -
                                                  library_names.begin());
    if (library == library_names.size() || document.find_path(keys::versions[library])) continue;
    place.key = found->name;
    if (parse_release(found->version)) {
      document = document.with(keys::versions[library], Value::text(found->version, place));
    } else {
      unpinned[library] = place;
    }
  }
  Value::List warnings;
  for (std::size_t i = 0; i < unpinned.size(); ++i) {
    if (!unpinned[i].source || document.find_path(keys::versions[i])) continue;
    warnings.push_back(
        Value::text(fmt::format("{} is not pinned to one release, so it is not read; use the "
                                "output of `pip freeze`, or set {}",
                                unpinned[i].describe(), std::string_view(keys::versions[i]))));
  }
  if (!warnings.empty()) return document.with("warnings", Value::list(std::move(warnings)));
  if (!document.entries().empty()) return document;
  throw InputError(document.where(), "names none of {}; give the output of `pip freeze`",
                   joined({library_names.begin(), library_names.end()}));
}

}  // namespace shardsim::importers
