#include "sim/store/destinations.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "sim/input/file.hpp"
#include "sim/store/atomic_file.hpp"

namespace shardsim::store {
namespace {

/// Whether a text under `key` may be a path.
bool takes_path(std::string_view key) {
  constexpr auto names = std::to_array<std::string_view>(
      {"model", "teacher", "base", "cluster", "machine", "machines", "gpu"});
  return std::count(names.begin(), names.end(), key.substr(key.rfind('.') + 1)) > 0;
}

/// Null for a preset, and for what cannot be read, which the work itself reports.
Value file_named(const Value& name, const Library& library) {
  for (const PresetKind kind : {PresetKind::model, PresetKind::topology, PresetKind::gpu}) {
    if (library.preset(kind, name.as_text())) return {};
  }
  try {
    return library.resolve(PresetKind::model, name);  // Any file is found as a model's is.
  } catch (const InputError&) {
    return {};
  }
}

void collect_files(const Value& value, std::string_view key, const Library& library,
                   std::set<std::string>& files) {
  if (value.where().source) files.insert(*value.where().source);
  if (value.is_map()) {
    for (const auto& [name, entry] : value.entries()) collect_files(entry, name, library, files);
  } else if (value.is_list()) {
    for (const Value& item : value.items()) collect_files(item, key, library, files);
  } else if (value.kind() == Value::Kind::text && key.ends_with("lengths")) {
    files.insert(input::path_from(value.where(), value.as_text()));
  } else if (value.kind() == Value::Kind::text && takes_path(key)) {
    const Value file = file_named(value, library);
    if (file.where().source && !files.contains(*file.where().source)) {
      collect_files(file, "", library, files);
    }
  }
}

/// A device or a pipe loses nothing by being named twice.
bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(a, absent);
  if (std::filesystem::is_other(status)) return false;
  if (std::filesystem::exists(status)) return std::filesystem::equivalent(a, b, absent);
  const auto whole = [&absent](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, absent), absent);
  };
  return !whole(a).empty() && whole(a) == whole(b);
}

std::set<std::string> files_behind(const Value& document, const Library& library) {
  std::set<std::string> files;
  collect_files(document, "", library, files);
  return files;
}

}  // namespace

void check_destinations(std::vector<Destination> destinations, const Value& read,
                        const std::set<std::string>& paths, const Library& library) {
  std::erase_if(destinations, [](const Destination& file) { return file.path.empty(); });
  if (destinations.empty()) return;
  std::set<std::string> inputs = files_behind(read, library);
  inputs.insert(paths.begin(), paths.end());
  if (inputs.erase("-") > 0) inputs.insert("/dev/stdin");  // The shell may have opened a file.
  for (auto own = destinations.begin(); own != destinations.end(); ++own) {
    if (own->path == "-") {
      throw InputError({}, "{}: found '-'; give the name of a file, or /dev/stdout", own->flag);
    }
    check_writable(own->path);
    for (const std::string& input : inputs) {
      if (!is_same_file(own->path, input)) continue;
      throw InputError({}, "{} would replace the input '{}'; give it another name", own->flag,
                       input);
    }
    for (auto earlier = destinations.begin(); earlier != own; ++earlier) {
      if (!is_same_file(own->path, earlier->path)) continue;
      throw InputError({}, "{} and {} both name '{}'; give each its own file", earlier->flag,
                       own->flag, own->path);
    }
  }
}

}  // namespace shardsim::store
