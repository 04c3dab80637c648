#include "sim/input/library.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "sim/base/ids.hpp"
#include "sim/base/text.hpp"
#include "sim/input/catalogue.hpp"
#include "sim/input/file.hpp"
#include "sim/input/gpu_names.hpp"
#include "sim/input/hub_cache.hpp"
#include "sim/input/presets.hpp"
#include "sim/input/tracer.hpp"
#include "sim/input/words.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

constexpr std::array<std::string_view, 6> nouns{"model", "machine", "GPU", "table of constants",
                                                "table", "tool"};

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
    slot.document = parse_preset(preset.text, fmt::format("{}{}", preset_source, preset.name));
  });
  return slot.document;
}

/// The names that hold the most of the words of `name`, among those that hold its first word with
/// a digit: "NVIDIA A100-SXM4-80GB" is one of the A100s of 80 GB.
std::vector<std::string_view> relatives(std::string name,
                                        const std::vector<std::string_view>& names) {
  std::replace_if(name.begin(), name.end(), [](unsigned char c) { return !std::isalnum(c); }, ' ');
  name = lower_case(name.substr(0, 100));
  const std::vector<std::string_view> words = words_of(name);
  const auto product = std::find_if(words.begin(), words.end(), [](std::string_view word) {
    return word.size() > 1 && word.find_first_of("0123456789") != std::string_view::npos;
  });
  std::vector<std::string_view> best;
  std::ptrdiff_t most = 0;
  for (const std::string_view known : names) {
    const auto holds = [text = lower_case(known)](std::string_view word) {
      return text.find(word) != std::string::npos;
    };
    if (product == words.end() || !holds(*product)) continue;
    const std::ptrdiff_t shared = std::count_if(words.begin(), words.end(), holds);
    if (shared > most) best.clear();
    if (shared >= most) best.push_back(known);
    most = std::max(most, shared);
  }
  return best;
}

/// "'a' or 'b'", or nothing.
std::string likely_presets(PresetKind kind, std::string_view name) {
  std::vector<std::string_view> names;
  for (const PresetText& preset : preset_texts()) {
    // A GPU's name stands for a typical node of them.
    if (preset.kind == kind || (kind == PresetKind::topology && preset.kind == PresetKind::gpu))
      names.push_back(preset.name);
  }
  if (kind == PresetKind::model) {
    for (const std::string_view id : catalogue_ids()) names.push_back(id);
    return likely_model(name, names);
  }
  const std::string_view nearest = nearest_name(name, names);
  std::vector<std::string_view> likely;
  if (nearest.empty() || edit_distance(name, nearest) > 1)
    likely = relatives(std::string(name), names);
  if (likely.empty() && !nearest.empty()) likely = {nearest};
  return likely.empty() ? "" : fmt::format("'{}'", joined(likely, "' or '"));
}

[[noreturn]] void refuse_unknown(PresetKind kind, const Value& reference, const std::string& path) {
  const std::string name = reference.as_text();
  const bool from_hub = kind == PresetKind::model && is_hub_id(name);
  const std::string likely = likely_presets(kind, from_hub ? split(name, '/').back() : name);
  std::string remedy = "check the path, or see `shardsim list` for the presets";
  if (!likely.empty()) remedy = fmt::format("did you mean {}?", likely);
  if (from_hub) {
    remedy = fmt::format(
        "nor is it in the Hugging Face cache or the built-in catalogue; fetch it with `hf download "
        "{} config.json`{}",
        name, likely.empty() ? "" : ", or did you mean " + likely + "?");
  }
  throw InputError(reference.where(), "unknown {} {}: it is no preset and there is no file {}; {}",
                   nouns[index(kind)], excerpt(name), json_string(path), remedy);
}

}  // namespace

std::vector<std::string> StandardLibrary::names(PresetKind kind) const {
  std::vector<std::string> found;
  for (const PresetText& preset : preset_texts()) {
    if (preset.kind == kind) found.emplace_back(preset.name);
  }
  return found;
}

std::optional<Value> StandardLibrary::preset(PresetKind kind, std::string_view name) const {
  const std::vector<PresetText>& texts = preset_texts();
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (texts[i].kind == kind && same_name(texts[i].name, trimmed(name))) return parsed_preset(i);
  }
  if (kind != PresetKind::gpu) return std::nullopt;
  const std::string meant = gpu_meant_by(name, *this);
  return meant.empty() ? std::nullopt : preset(kind, meant);
}

Value StandardLibrary::resolve(PresetKind kind, const Value& reference) const {
  if (reference.is_map()) return reference;
  const std::string name = reference.as_text();
  const std::string path = path_from(reference.where(), name);
  // A downloaded folder, such as Qwen2.5-7B, wins over a preset that is spelt otherwise.
  std::error_code ignored;
  const bool downloaded = kind == PresetKind::model && name != lower_case(name) &&
                          std::filesystem::exists(path + "/config.json", ignored);
  if (std::optional<Value> found = preset(kind, name); found && !downloaded)
    return *std::move(found);
  const std::scoped_lock lock(mutex_);
  const auto known = files_.find(path);
  if (known != files_.end()) return known->second;
  return files_.emplace(path, read(kind, reference, path)).first->second;
}

Value StandardLibrary::traced(const Value& request, const Value& unknown) const {
  const std::string key = request.to_string();
  const std::scoped_lock lock(mutex_);
  const auto known = files_.find(key);
  if (known != files_.end()) return known->second;
  return files_.emplace(key, cached_trace(request, unknown)).first->second;
}

Value StandardLibrary::read(PresetKind kind, const Value& reference, const std::string& path) {
  std::error_code ignored;
  std::optional<std::string> file;
  if (kind == PresetKind::model && std::filesystem::is_directory(path, ignored)) {
    file = config_in_folder(path).value_or((std::filesystem::path(path) / "config.json").string());
  } else if (std::filesystem::exists(path, ignored)) {
    file = path;
  } else if (kind == PresetKind::model) {
    file = cached_hub_config(reference.as_text());
    if (!file) {
      if (std::optional<Value> config = catalogue_config(reference.as_text()))
        return *std::move(config);
    }
  }
  if (!file) refuse_unknown(kind, reference, path);
  Value document = read_yaml(*file, reference.where());
  if (!document.is_map()) {
    throw InputError(place_of(*file), "found {}; expected a mapping that describes a {}",
                     document.is_null() ? "nothing" : excerpt(document.to_string()),
                     nouns[index(kind)]);
  }
  return document;
}

const Library& standard_library() {
  static const StandardLibrary library;
  return library;
}

}  // namespace shardsim::input
