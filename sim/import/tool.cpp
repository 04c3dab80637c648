#include "sim/import/tool.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/software/release.hpp"

namespace shardsim::importers {
namespace {

/// Scripts have options of their own, so only the misspelling of a long name is refused.
constexpr std::size_t shortest_refused_slip = 20;

std::string text_for_patterns(const Value& value) {
  return value.is_list() || value.is_map() || value.is_null() ? value.to_string() : value.as_text();
}

std::vector<std::string_view> listed_in(const std::string& text) {
  std::vector<std::string_view> names = split(trimmed(text), ' ');
  std::erase(names, "");
  return names;
}

using FlatOptions = std::map<std::string, std::pair<std::size_t, Value>>;

/// Later options replace earlier ones, as overrides do, and keep their places in the order.
void flatten(const std::string& prefix, const Value& group, bool nested, FlatOptions& flat) {
  for (const auto& [written, value] : group.entries()) {
    const std::string name = prefix + option_name(written);
    if (nested && value.is_map()) {
      flatten(name + '_', value, true, flat);
    } else {
      flat.try_emplace(name, flat.size(), Value()).first->second.second = value;
    }
  }
}

/// OmegaConf's `${a.b}`, where it is the whole value.
Value interpolated(Value value, const FlatOptions& flat) {
  const Where place = value.where();
  for (int depth = 0; depth < 8 && value.kind() == Value::Kind::text; ++depth) {
    const std::string text = value.as_text();
    if (!text.starts_with("${") || !text.ends_with('}')) break;
    const auto target = flat.find(option_name(text.substr(2, text.size() - 3)));
    if (target == flat.end()) break;
    value = target->second.second.placed(place);
  }
  return value;
}

/// Tools write 0 or -1 for a size that is not set.
bool is_unset(const Value& value) {
  if (value.is_null() || value.is_list() || value.is_map()) return value.is_null();
  return says_any(value, {"none", "null", ""}) || parse_real(value.as_text()).value_or(1) <= 0;
}

void copy_option(const Value& value, const std::string& key, Translation& into) {
  if (is_unset(value)) return;
  if (key == "model") {
    assume_model_at(value, into);
  } else if (key == "global_batch") {
    into.train_batch = value;
  } else if (key == keys::deepspeed) {
    into.deepspeed = value;
  } else if (key == keys::lora_targets || key == keys::lora_modules_to_save) {
    const std::string names = joined_names(value);
    into.state(key, names == "all" ? "all-linear" : names, value);
  } else {
    into.state(key, value);
  }
}

bool is_switched(const Value& value, std::string_view row) {
  const std::size_t equals = row.find('=');
  if (equals == std::string_view::npos) {
    // A slip such as `ture` must not count as on.
    const bool is_word = value.kind() == Value::Kind::text && !parse_real(value.as_text());
    return !is_off(value) && (!is_word || parse_bool(value.as_text()) || says(value, "auto"));
  }
  return !value.is_null() && fits_pattern(text_for_patterns(value), row.substr(equals + 1));
}

}  // namespace

Tool::Tool(std::string_view table, const Library& library, Software software)
    : table_(table), software_(std::move(software)) {
  for (Value name = Value::text(table_); !name.is_null(); name = tables_.back().get("extends")) {
    const std::optional<Value> found = library.preset(PresetKind::tool, name.as_text());
    ensure(found.has_value(), "every importer has its table");
    tables_.push_back(*found);
  }
}

Value Tool::setting(std::string_view section) const {
  for (const Value& table : tables_)
    if (const Value* found = table.find(section)) return *found;
  return {};
}

Value::Map Tool::rows(std::string_view section) const {
  Value::Map all;
  for (const Value& table : tables_) {
    if (const Value* found = table.find(section))
      all.insert(all.end(), found->entries().begin(), found->entries().end());
  }
  return all;
}

bool Tool::lists(std::string_view section, std::string_view name, const Value& value) const {
  return std::ranges::any_of(tables_, [&](const Value& table) {
    const std::string text = table.find(section) ? table.at(section).as_text() : "";
    return std::ranges::any_of(listed_in(text), [&](std::string_view entry) {
      const std::size_t equals = entry.find('=');
      return fits_pattern(name, option_name(entry.substr(0, equals))) &&
             (equals == std::string_view::npos || is_switched(value, entry));
    });
  });
}

bool Tool::recognises(const Value& given) const {
  const auto is_given = [&](std::string_view name) {
    return given.find(option_name(name)) || given.find_path(name);
  };
  const std::string signs = tables_.front().at("signs").as_text();
  return std::ranges::any_of(listed_in(signs), [&](std::string_view sign) {
    return std::ranges::all_of(split(sign, '+'), is_given);
  });
}

Value::Map Tool::named_as_in_table(const Value& given) const {
  FlatOptions flat;
  const bool nested = is_on(setting("nested"));
  flatten("", given, nested, flat);
  const std::string prefix =
      setting("prefix").is_null() ? "" : option_name(setting("prefix").as_text());
  const Value::Map aliases = rows("aliases");
  Value::Map options(flat.size());
  for (const auto& [written, entry] : flat) {
    std::string name = written.substr(written.starts_with(prefix) ? prefix.size() : 0);
    for (const auto& [alias, meant] : aliases) {
      if (option_name(alias) == name && !is_unset(entry.second))
        name = option_name(meant.as_text());
    }
    options[entry.first] = {name, nested ? interpolated(entry.second, flat) : entry.second};
  }
  // Of two spellings, the later holds, unless it is empty.
  Value::Map kept;
  for (const auto& option : options) {
    const auto earlier = std::ranges::find(kept, option.first, &Value::Map::value_type::first);
    if (earlier != kept.end()) {
      if (!is_unset(option.second)) earlier->second = option.second;
    } else if (!lists("hides", option.first)) {
      kept.push_back(option);
    }
  }
  return kept;
}

Value::Map Tool::defaults() const {
  Value::Map all = rows("defaults");
  const Value older = setting("older_defaults");
  if (older.is_null()) return all;
  const auto position = std::ranges::find(library_names, setting("library").as_text());
  const auto release = parse_release(software_.versions[position - library_names.begin()]);
  for (const Value& row : older.items()) {
    if (!release || *release >= *parse_release(row.at("before").as_text() + ".0")) continue;
    all.insert(all.begin(), row.at("options").entries().begin(), row.at("options").entries().end());
  }
  return all;
}

void Tool::apply_switches(ForeignKeys& options, Translation& into) const {
  std::set<std::string> decided;  // An option follows only its first row that fits.
  for (const Value& table : std::views::reverse(tables_)) {
    if (!table.find("switches")) continue;
    for (const auto& [row, settings] : table.at("switches").entries()) {
      const std::string name = option_name(row.substr(0, row.find('=')));
      if (!is_switched(options.peek(name), row) || !decided.insert(name).second) continue;
      const Value cause = options.take(name);
      for (const auto& [key, value] : settings.entries())
        into.state(key, value.placed(cause.where()));
    }
  }
}

ForeignKeys Tool::read(const Value& given, Translation& into) const {
  Where fallback = default_of(name(), given);
  fallback.is_default = true;
  Value::Map all = named_as_in_table(given);
  std::set<std::string> defaulted;
  for (const auto& [written, value] : defaults()) {
    const std::string option = option_name(written);
    const auto own = std::ranges::find(all, option, &Value::Map::value_type::first);
    if (!defaulted.insert(option).second) continue;
    if (own == all.end()) all.emplace_back(option, value.placed(fallback));
    // An empty value in a recipe leaves the default, except for a length, which it lifts.
    else if (own->second.is_null() && option.find("len") == std::string::npos)
      own->second = value.placed(fallback);
  }
  ForeignKeys options(Value::map(std::move(all), given.where()));

  into.origins.tool = table_;
  into.state(keys::trainer, setting("trainer").placed(fallback));
  const Value::Map assumed = rows("assumes");
  for (const auto& [key, value] : std::views::reverse(assumed))
    into.state(key, value.placed(fallback));
  for (const auto& [key, value] : rows("assumes_distributed"))
    into.assumed_if_distributed = into.assumed_if_distributed.with(key, value.placed(fallback));
  apply_switches(options, into);
  for (const auto& [option, key] : rows("reads"))
    copy_option(options.take(option_name(option)), key.as_text(), into);
  return options;
}

void Tool::finish(const ForeignKeys& options, Translation& into) const {
  into.origins.options = options.written();
  // A global batch is divided by the micro-batch only if that counts as given.
  if (const Value micro = into.assumed.get(keys::micro_batch);
      !into.train_batch.is_null() && !micro.is_null() && !into.stated.find_path(keys::micro_batch))
    into.stated = into.stated.with(keys::micro_batch, micro);

  const bool has_own_options = is_on(setting("has_own_options"));
  std::vector<std::string_view> unread;
  ForeignKeys unknown = options;
  const Value::Map left = options.untaken();
  for (const auto& [name, value] : left) {
    // A list may name an option at the value `false`. Otherwise what is off changes nothing.
    const auto is_in = [&, &option = name, &setting = value](std::string_view list) {
      return lists(list, option, setting) && (!is_off(setting) || !lists(list, option));
    };
    const bool is_usual = lists("harmless", name, value) && !lists("harmless", name);
    const bool matters = !is_usual && is_in("unmodelled"),
               is_minor = !is_usual && !matters && is_in("minor");
    const bool is_harmless =
        !matters && !is_minor && (is_off(value) || lists("harmless", name, value));
    if (is_harmless) {
      unknown.pass({name});
      continue;
    }
    unread.emplace_back(value.where().key);
    if (matters || (!is_minor && (!has_own_options || lists("suspect", name))))
      into.unread_options.push_back(value.where().key);
  }
  if (has_own_options) unknown.refuse_misspellings(shortest_refused_slip);
  if (unread.empty()) return;
  const char* whose = into.origins.recipe.is_null() ? "script's arguments" : "recipe's options";
  into.warnings.push_back(fmt::format("the {} {} are not read; ignored", whose, joined(unread)));
}

bool Tool::assume_model(std::string_view name, const Where& place, Translation& into) const {
  const std::string written = option_name(name);
  for (const auto& [start, family] : rows("models")) {
    if (!written.starts_with(start)) continue;
    // The rest is a size, such as 0_5b_instruct or 30b_a3b.
    std::string size = written.substr(start.size());
    for (std::size_t i = 1; i < size.size(); ++i)
      if (size[i] == '_')
        size[i] = std::isdigit(static_cast<unsigned char>(size[i - 1])) ? '.' : '-';
    into.assume("model", family.as_text() + size, place);
    return true;
  }
  return false;
}

void assume_model_at(const Value& reference, Translation& into) {
  if (reference.is_null()) return;
  // It is only assumed: a model that the user names is at hand, and the recipe's may not be.
  const std::optional<std::string> found = into.files.locate(reference);
  const bool is_elsewhere =
      found && *found != input::path_from(reference.where(), reference.as_text());
  into.assume("model",
              is_elsewhere ? std::filesystem::absolute(*found).string() : reference.as_text(),
              reference.where());
}

void allow_model_parallelism(Translation& into) {
  const std::string framework = into.word(keys::framework);
  if (!into.deepspeed.is_null() || !(framework.empty() || framework == "ddp")) return;
  for (const Key axis : {keys::tp, keys::cp, keys::ep}) {
    const Value size = into.stated.get(axis);
    if (size.is_null() || size.as_text() == "1") continue;
    into.state(keys::framework, "fsdp2", size);
    into.state(keys::sharding, "none", size);
  }
}

}  // namespace shardsim::importers
