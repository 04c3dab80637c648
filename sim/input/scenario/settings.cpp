#include "sim/input/scenario/settings.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/shorthand.hpp"
#include "sim/input/scenario/software_keys.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim {
namespace {

/// Two ways to say one thing: setting either drops the other.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> rivals{{
    {keys::nodes, keys::world_size},
    {keys::grad_accum, keys::global_batch},
    {"workload.checkpointing.every", "workload.checkpointing.fraction"},
}};

void collect(const std::string& prefix, const Value& group, Value::Map& settings) {
  for (const auto& [written, value] : group.entries()) {
    std::string name = prefix + canonical_key(written);
    const bool is_group = is_key_group(name), is_setting = is_key(name);
    if (!is_group && !is_setting) refuse_unknown_key(name, value.where());
    if (value.is_null()) continue;
    if (is_setting) {
      const auto same = [&name](const auto& setting) { return setting.first == name; };
      if (std::any_of(settings.begin(), settings.end(), same)) {
        throw InputError(value.where(), "duplicate key '{}'; keep one of the two", name);
      }
      settings.emplace_back(name, version_as_text(name, value));
    }
    if (is_group && (!is_setting || value.is_map())) {
      collect(name + '.', expand_shorthand(name, value), settings);
    }
  }
}

Value without_rival(const Value& document, std::string_view key) {
  for (const auto& [one, other] : rivals) {
    if (key == one) return document.without(other);
    if (key == other) return document.without(one);
  }
  return document;
}

/// The length of the part of `key` that the table knows. The rest, as in `model.vocab_size` or
/// `workload.seq_len.max`, leads into that key's value.
std::size_t known_part(const std::string& key, const Where& where) {
  for (std::size_t end = key.find('.');; end = key.find('.', end + 1)) {
    const std::string_view part = std::string_view(key).substr(0, end);
    const bool is_group = is_key_group(part);
    if (!is_group && !is_key(part)) refuse_unknown_key(key, where);
    if (!is_group || end == std::string::npos) return part.size();
  }
}

/// Makes mappings of the words on the way to `key`, so that what they said is kept.
Value opened_for(Value document, std::string_view key) {
  for (std::size_t end = key.find('.'); end != std::string::npos; end = key.find('.', end + 1)) {
    const std::string_view group = key.substr(0, end);
    const Value* written = document.find_path(group);
    if (!written || written->kind() != Value::Kind::text) continue;
    if (group == keys::machine || group == keys::gpu || is_import_key(group)) {
      throw InputError(written->where(), "cannot set {} inside {}; copy that file and edit it",
                       excerpt(key), excerpt(written->as_text()));
    }
    document = document.with(group, group == "model" || group == keys::teacher
                                        ? Value().with("base", *written)
                                        : expand_shorthand(group, *written));
  }
  return document;
}

}  // namespace

bool is_import_key(std::string_view key) {
  return std::find(import_keys.begin(), import_keys.end(), key) != import_keys.end();
}

Value::Map settings_in(const Value& document) {
  Value::Map settings;
  settings.reserve(32);
  if (!document.is_null()) collect("", document, settings);
  return settings;
}

Value with_setting(const Value& document, std::string_view key, const Value& value) {
  constexpr std::ptrdiff_t most_parts = 16;
  const std::string canonical = canonical_key(key);
  if (std::count(key.begin(), key.end(), '.') >= most_parts) {
    refuse_unknown_key(canonical, value.where());
  }
  const std::size_t known = known_part(canonical, value.where());
  const std::string path = canonical.substr(0, known) + std::string(trimmed(key).substr(known));
  const Value opened = opened_for(document, path);
  if (value.is_null() && known == path.size()) return opened.without(path);
  return without_rival(opened, path).with(path, version_as_text(path, value));
}

Value with_settings(Value document, const Value::Map& settings) {
  for (const auto& [key, value] : settings) document = with_setting(document, key, value);
  return document;
}

Value overlaid(const Value& base, const Value& document) {
  const Value::Map settings = settings_in(document);
  Value result = base.is_map() ? base : Value::map({}, document.where());
  for (const auto& setting : settings) {
    result = without_rival(opened_for(result, setting.first), setting.first);
  }
  for (const auto& [key, value] : settings) {
    if (!is_key_group(key) || !value.is_map()) {
      result = result.with(key, value);
    } else if (const Value* group = result.find_path(key); !group || !group->is_map()) {
      result = result.with(key, Value::map({}, value.where()));
    }
  }
  return result;
}

}  // namespace shardsim
