#include "sim/input/library.hpp"

#include <array>
#include <filesystem>

#include "sim/base/ids.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/hub_cache.hpp"
#include "sim/input/presets.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

constexpr std::array<std::string_view, 4> nouns{"model", "machine", "GPU", "table of constants"};

/// Parsed at first use, since a run needs a few of a hundred.
const Value& parsed_preset(std::size_t position) {
  struct Slot {
    std::once_flag once;
    Value document;
  };
  static std::vector<Slot> slots(preset_texts().size());
  Slot& slot = slots[position];
  std::call_once(slot.once, [&] {
    const PresetText& preset = preset_texts()[position];
    slot.document = parse_yaml(preset.text, fmt::format("{}{}", preset_source, preset.name));
  });
  return slot.document;
}

[[noreturn]] void refuse_unknown(const Library& library, Shelf shelf, const Value& reference,
                                 const std::string& path) {
  const std::string name = reference.as_text();
  const std::vector<std::string> names = library.names(shelf);
  const std::string_view nearest = nearest_name(name, {names.begin(), names.end()});
  std::string remedy = "check the path, or see `shardsim list` for the presets";
  if (!nearest.empty()) remedy = fmt::format("did you mean '{}'?", nearest);
  if (shelf == Shelf::model && is_hub_id(name)) {
    remedy = fmt::format(
        "nor is it in the Hugging Face cache; fetch it with `hf download {} config.json`", name);
  }
  throw InputError(reference.where(), "unknown {} {}: it is no preset and there is no file {}; {}",
                   nouns[index(shelf)], excerpt(name), json_string(path), remedy);
}

}  // namespace

std::vector<std::string> StandardLibrary::names(Shelf shelf) const {
  std::vector<std::string> found;
  for (const PresetText& preset : preset_texts()) {
    if (preset.shelf == shelf) found.emplace_back(preset.name);
  }
  return found;
}

std::optional<Value> StandardLibrary::preset(Shelf shelf, std::string_view name) const {
  const std::vector<PresetText>& texts = preset_texts();
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (texts[i].shelf == shelf && same_name(texts[i].name, trimmed(name))) return parsed_preset(i);
  }
  return std::nullopt;
}

Value StandardLibrary::resolve(Shelf shelf, const Value& reference) const {
  if (reference.is_map()) return reference;
  const std::string name = reference.as_text();
  if (std::optional<Value> found = preset(shelf, name)) return *std::move(found);
  const std::string path = path_from(reference.where(), name);
  const std::scoped_lock lock(mutex_);
  const auto known = files_.find(path);
  if (known != files_.end()) return known->second;
  return files_.emplace(path, read(shelf, reference, path)).first->second;
}

Value StandardLibrary::read(Shelf shelf, const Value& reference, const std::string& path) const {
  std::error_code ignored;
  std::optional<std::string> file;
  if (shelf == Shelf::model && std::filesystem::is_directory(path, ignored)) {
    file = (std::filesystem::path(path) / "config.json").string();
  } else if (std::filesystem::exists(path, ignored)) {
    file = path;
  } else if (shelf == Shelf::model) {
    file = cached_hub_config(reference.as_text());
  }
  if (!file) refuse_unknown(*this, shelf, reference, path);
  Value document = read_yaml(*file, reference.where());
  if (!document.is_map()) {
    throw InputError(place_of(*file), "found {}; expected a mapping that describes a {}",
                     excerpt(document.to_string()), nouns[index(shelf)]);
  }
  return document;
}

const Library& standard_library() {
  static const StandardLibrary library;
  return library;
}

}  // namespace shardsim::input
