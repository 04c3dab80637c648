#include "sim/input/hub_cache.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"

namespace shardsim::input {
namespace {

namespace fs = std::filesystem;

/// The order of huggingface_hub's `constants.py`.
fs::path cache_folder() {
  for (const auto& [variable, below] : {std::pair{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "hub"},
                                        {"XDG_CACHE_HOME", "huggingface/hub"},
                                        {"HOME", ".cache/huggingface/hub"}}) {
    const char* folder = std::getenv(variable);
    if (folder && *folder) return fs::path(path_from({}, folder)) / below;
  }
  return {};
}

/// Of the revision that `main` names, or failing that of the newest one that has a config.
std::optional<std::string> config_in(const fs::path& repository) {
  std::error_code ignored;
  if (fs::exists(repository / "refs/main", ignored)) {
    const std::string revision = read_text(repository / "refs/main");
    if (auto config = config_in_folder(repository / "snapshots" / trimmed(revision))) return config;
  }
  std::optional<std::string> newest;
  for (const auto& snapshot : fs::directory_iterator(repository / "snapshots", ignored)) {
    const std::optional<std::string> config = config_in_folder(snapshot.path());
    if (!config) continue;
    if (!newest || fs::last_write_time(*config, ignored) > fs::last_write_time(*newest, ignored)) {
      newest = config;
    }
  }
  return newest;
}

bool is_hub_word(std::string_view word) {
  return !word.empty() && word.size() <= 96 && word.front() != '.' && word.front() != '-' &&
         std::all_of(word.begin(), word.end(), [](unsigned char c) {
           return std::isalnum(c) || c == '-' || c == '_' || c == '.';
         });
}

}  // namespace

bool is_hub_id(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '/');
  return parts.size() == 2 && is_hub_word(parts[0]) && is_hub_word(parts[1]) &&
         !name.ends_with(".json") && !name.ends_with(".yaml") && !name.ends_with(".yml");
}

std::optional<std::string> config_in_folder(const std::string& folder) {
  std::error_code ignored;
  for (const char* below : {"config.json", "transformer/config.json", "unet/config.json"}) {
    const fs::path config = fs::path(folder) / below;
    if (fs::exists(config, ignored)) return config.string();
  }
  return std::nullopt;
}

std::optional<std::string> cached_hub_config(std::string_view id) {
  if (!is_hub_id(id) && !is_hub_word(id)) return std::nullopt;
  // The Hub ignores letter case, and the cache keeps the spelling that was first asked for.
  const std::string wanted = lower_case("models--" + joined(split(id, '/'), "--"));
  std::error_code ignored;
  for (const auto& repository : fs::directory_iterator(cache_folder(), ignored)) {
    if (lower_case(repository.path().filename().string()) != wanted) continue;
    if (std::optional<std::string> config = config_in(repository.path())) return config;
  }
  return std::nullopt;
}

}  // namespace shardsim::input
