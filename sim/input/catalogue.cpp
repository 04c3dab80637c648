#include "sim/input/catalogue.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "sim/base/text.hpp"
#include "sim/input/presets.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

using NameParts = std::vector<std::string>;

/// Parts of a name that say how a model was tuned or stored, or by whom.
constexpr auto ignored_name_parts = std::to_array<std::string_view>(
    {"instruct",  "chat", "it",   "pt",   "base",    "hf",       "thinking", "think",
     "reasoning", "sft",  "dpo",  "meta", "nvidia",  "unsloth",  "bnb",      "4bit",
     "8bit",      "nf4",  "awq",  "gptq", "int4",    "int8",     "w4a16",    "fp8",
     "mxfp4",     "bf16", "fp16", "fp32", "dynamic", "quantized"});

/// After a known name, these make it another model.
constexpr auto reshaping_parts = std::to_array<std::string_view>(
    {"vl",        "vision",   "llava",  "audio",  "omni",  "multimodal", "ocr",       "tts",
     "moe",       "eagle",    "eagle3", "medusa", "draft", "speculator", "assistant", "mtp",
     "embedding", "reranker", "pruned", "reap",   "width", "depth",      "layer",     "layers",
     "tiny",      "mini",     "small",  "random", "gguf",  "mlx"});

/// The first suffix that a name has decides its `quantization_config`.
constexpr auto storage_suffixes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"gptq int8", R"({"quant_method": "gptq", "bits": 8})"},
    {"gptq 8bit", R"({"quant_method": "gptq", "bits": 8})"},
    {"gptq", R"({"quant_method": "gptq"})"},
    {"awq", R"({"quant_method": "awq"})"},
    {"8bit", R"({"quant_method": "bitsandbytes", "load_in_8bit": true})"},
    {"4bit", R"({"quant_method": "bitsandbytes", "load_in_4bit": true})"},
    {"nf4", R"({"quant_method": "bitsandbytes", "load_in_4bit": true})"},
    {"int4", R"({"quant_method": "gptq"})"},
    {"int8", R"({"quant_method": "gptq", "bits": 8})"},
    {"w4a16", R"({"quant_method": "gptq"})"},
    {"fp8", R"({"quant_method": "fp8"})"},
    {"mxfp4", R"({"quant_method": "mxfp4"})"},
    {"bf16", "null"},
});

bool is_among(std::span<const std::string_view> list, std::string_view part) {
  return std::ranges::find(list, part) != list.end();
}

/// 7b, 1.5b, 135m, 8x7b, a3b, e2b. A context of 1m tokens is none.
bool is_model_size(std::string_view part) {
  if (part.size() < 2 || part == "1m" || (part.back() != 'b' && part.back() != 'm')) return false;
  part.remove_suffix(1);
  if (part.size() > 1 && (part.front() == 'a' || part.front() == 'e')) part.remove_prefix(1);
  return part.find_first_not_of("0123456789.x") == std::string_view::npos;
}

/// The model's own name in an id, a path, or a snapshot folder of the Hugging Face cache.
NameParts parts_of_name(std::string_view reference) {
  std::string name;
  for (const std::string_view folder : split(trimmed(reference), '/')) {
    if (folder == "snapshots") break;
    if (!folder.empty() && folder != "config.json") name = folder;
  }
  if (const std::size_t at = name.rfind("--"); at != std::string::npos) name.erase(0, at + 2);
  // ModelScope writes dots so.
  for (std::size_t at = 0; (at = name.find("___")) != std::string::npos;) name.replace(at, 3, ".");
  std::ranges::replace(name, '_', '-');
  name = lower_case(name);
  const std::vector<std::string_view> parts = split(name, '-');
  return {parts.begin(), parts.end()};
}

NameParts shape_parts(NameParts parts) {
  std::erase_if(parts, [](const std::string& part) { return is_among(ignored_name_parts, part); });
  return parts;
}

NameParts size_parts(std::string_view name) {
  NameParts parts = parts_of_name(name);
  std::erase_if(parts, [](const std::string& part) { return !is_model_size(part); });
  return parts;
}

struct CatalogueEntry {
  std::string id;
  NameParts parts, shape;
  std::string_view line;
};

/// A line is `{"ids": [...], "config": ...}`. Its config is parsed only when it is wanted.
const std::vector<CatalogueEntry>& catalogue_entries() {
  static const std::vector<CatalogueEntry> entries = [] {
    std::vector<CatalogueEntry> all;
    for (const std::string_view line : split(trimmed(catalogue_text()), '\n')) {
      const std::size_t open = line.find('[');
      const Value ids = parse_yaml(line.substr(open, line.find(']') + 1 - open));
      for (const Value& id : ids.items()) {
        const NameParts parts = parts_of_name(id.as_text());
        all.push_back({id.as_text(), parts, shape_parts(parts), line});
      }
    }
    return all;
  }();
  return entries;
}

/// Whether `shape` is `known` and a fine-tune's own words. Only a name with a size can take those:
/// phi-4-multimodal is no phi-4.
bool continues(const NameParts& shape, const NameParts& known) {
  if (shape.size() < known.size() || !std::equal(known.begin(), known.end(), shape.begin()))
    return false;
  return std::ranges::all_of(std::span(shape).subspan(known.size()), [&](const std::string& part) {
    return std::ranges::any_of(known, is_model_size) && !is_model_size(part) &&
           !is_among(reshaping_parts, part);
  });
}

/// The longest match wins, and among those the one that has most of the other words.
const CatalogueEntry* best_entry(const NameParts& parts) {
  const NameParts shape = shape_parts(parts);
  const auto merit = [&](const CatalogueEntry& entry) {
    int agreement = 0;
    for (const std::string& part : entry.parts)
      agreement += std::ranges::count(parts, part) > 0 ? 1 : -1;
    return std::pair(entry.shape.size(), agreement);
  };
  const CatalogueEntry* best = nullptr;
  for (const CatalogueEntry& entry : catalogue_entries())
    if (continues(shape, entry.shape) && (!best || merit(entry) > merit(*best))) best = &entry;
  return best;
}

}  // namespace

const std::vector<std::string_view>& catalogue_ids() {
  static const std::vector<std::string_view> ids = [] {
    std::vector<std::string_view> all;
    for (const CatalogueEntry& entry : catalogue_entries()) all.push_back(entry.id);
    return all;
  }();
  return ids;
}

std::optional<Value> catalogue_config(std::string_view reference) {
  const NameParts parts = parts_of_name(reference);
  const bool names_file =
      std::ranges::any_of(std::array{".json", ".yaml", ".yml", ".gguf"},
                          [&](auto end) { return parts.back().ends_with(end); });
  const CatalogueEntry* entry = names_file ? nullptr : best_entry(parts);
  if (entry == nullptr) return std::nullopt;
  const std::string source = fmt::format("{}{}", catalogue_source, entry->id);
  Value config = parse_yaml(entry->line, source).at("config");
  for (const auto& [suffix, quantization] : storage_suffixes) {
    const auto is_there = [&](std::string_view part) {
      return std::ranges::count(parts, part) > 0;
    };
    if (std::ranges::all_of(split(suffix, ' '), is_there))
      return config.with("quantization_config", parse_yaml(quantization, source));
  }
  return config;
}

std::string likely_model(std::string_view name, const std::vector<std::string_view>& candidates) {
  const NameParts sizes = size_parts(name);
  std::vector<std::string_view> whole, names;
  for (const std::string_view candidate : candidates) {
    if (!sizes.empty() && size_parts(candidate) != sizes) continue;
    whole.push_back(candidate);
    names.push_back(split(candidate, '/').back());
  }
  const std::string_view nearest = nearest_name(name, names);
  if (nearest.empty()) return {};
  return fmt::format("'{}'", whole[std::ranges::find(names, nearest) - names.begin()]);
}

}  // namespace shardsim::input
