#include "sim/input/scenario/model_reference.hpp"

#include <filesystem>

#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/model/traced/variant.hpp"

namespace shardsim {
namespace {

constexpr int longest_chain = 16;
constexpr std::size_t most_changes = 256;

/// The key in which each kind of document keeps its name.
std::string_view name_key(const Value& document) {
  return document.find("model_type") ? "_name_or_path" : "name";
}

/// "llama-3-8b" from models/llama-3-8b/config.json or meta-llama/llama-3-8b.
std::string name_in_path(std::string_view path) {
  std::string_view name;
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && !part.starts_with('.') && part != "config.json") name = part;
  }
  const bool is_file = name.ends_with(".json") || name.ends_with(".yaml") || name.ends_with(".yml");
  return std::string(is_file ? name.substr(0, name.rfind('.')) : name);
}

std::string model_name(const Value& reference, const Value& document) {
  if (!preset_name(document).empty()) return std::string(preset_name(document));
  const auto text_at = [&document](std::string_view key) {
    const Value* value = document.find(key);
    return value && value->kind() == Value::Kind::text ? value->as_text() : std::string();
  };
  std::string name = text_at("name");
  if (name.empty() && !reference.is_map()) name = name_in_path(reference.as_text());
  if (name.empty()) name = text_at("_name_or_path");
  if (name.empty()) name = text_at("model_type");
  return name.empty() ? "model" : name;
}

/// Architectures pass over keys that they do not know, so a misspelt change would have no effect.
void refuse_slip(const Value& document, const std::string& key, const Value& change) {
  for (const auto& entry : document.entries()) {
    if (!is_slip_for(key, entry.first)) continue;
    throw InputError(change.where(), "the base model has no key {}; did you mean '{}'?",
                     excerpt(key), entry.first);
  }
}

Value changed(const Value& document, const Value& changes) {
  if (changes.entries().size() > most_changes) {
    throw InputError(changes.where(), "{} changes are over the limit of {}; write the model whole",
                     changes.entries().size(), most_changes);
  }
  Value::Map entries = document.entries();
  for (const auto& change : changes.entries()) {
    auto entry = entries.begin();
    while (entry != entries.end() && entry->first != change.first) ++entry;
    if (entry == entries.end()) {
      if (!change.first.ends_with("_id")) refuse_slip(document, change.first, change.second);
      entries.push_back(change);
    } else {
      const bool nested = entry->second.is_map() && change.second.is_map();
      entry->second = nested ? changed(entry->second, change.second) : change.second;
    }
  }
  return Value::map(std::move(entries), changes.where());
}

ModelSettings follow(const Value& reference, const Library& library, int depth) {
  if (depth > longest_chain) {
    throw InputError(reference.where(),
                     "more than {} models build on one another, which suggests a cycle; break it",
                     longest_chain);
  }
  const Value document = library.resolve(PresetKind::model, reference);
  const Value* base = document.find("base");
  if (!base) return {model_name(reference, document), document};
  ModelSettings model = follow(*base, library, depth + 1);
  if (model::is_traced_graph(model.document) && document.entries().size() > 1) {
    throw InputError(base->where(),
                     "a traced graph cannot be changed; change the model and trace it again");
  }
  if (!reference.is_map()) model.name = model_name(reference, document);
  model.document = changed(model.document, document.without("base"));
  return model;
}

}  // namespace

ModelSettings resolve_model(const Value& reference, const Library& library) {
  return follow(reference, library, 0);
}

Value named_document(const ModelSettings& model) {
  const Value& document = model.document;
  // A graph is too long to show, so one that has a file of its own is named by it.
  if (const Where& file = document.where(); model::is_traced_graph(document) && file.source &&
                                            file.key.empty() &&
                                            std::filesystem::exists(*file.source))
    return Value::text(std::filesystem::absolute(*file.source));
  if (!preset_name(document).empty() || model_name(document, document) == model.name)
    return document;
  return document.with(name_key(document), Value::text(model.name));
}

std::optional<Count> hidden_size_of(const Value& model) {
  for (const std::string_view key :
       {"hidden_size", "n_embd", "n_embed", "d_model", "text_config.hidden_size"}) {
    const Value* size = model.find_path(key);
    if (size && !size->is_null()) return size->as_count(1, 1 << 24);
  }
  return std::nullopt;
}

}  // namespace shardsim
