#include "sim/scenario/forms.hpp"

#include <cmath>
#include <filesystem>
#include <limits>
#include <set>

#include "sim/base/library.hpp"
#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::form {
namespace {

constexpr Whole length{1, limits::seq_len}, seed{0, std::numeric_limits<Count>::max()};
constexpr Whole every{1, 100'000}, min_params{0, limits::elements};
constexpr Whole rank{0, limits::ranks - 1}, group_size{2, limits::ranks};
constexpr Real fraction{0, 1}, slowdown{1, 1000}, gigabits{0.01, 1e6}, sigma{0, 5};

Value any_of(Value::List schemas) { return Value().with("anyOf", Value::list(std::move(schemas))); }

bool is_word(const Value& value, std::string_view word) {
  return value.kind() == Value::Kind::text && same_name(trimmed(value.as_text()), word);
}

/// The flag that `value` spells, if it spells one.
std::optional<bool> flag_in(const Value& value) {
  return value.is_list() || value.is_map() ? std::nullopt : parse_bool(value.as_text());
}

/// With the largest unit that keeps it whole, so that reading it back is exact.
std::string exact_size(Bytes bytes) {
  for (const auto& [unit, name] : {std::pair<Bytes, const char*>{GiB, "GiB"},
                                   {1'000'000'000, "GB"},
                                   {MiB, "MiB"},
                                   {1'000'000, "MB"}}) {
    if (bytes % unit == 0) return fmt::format("{} {}", bytes / unit, name);
  }
  return fmt::format("{} B", bytes);
}

/// The paths in an inlined file were relative to that file, which no longer holds them.
Value with_absolute_paths(const Value& value) {
  if (value.is_list()) {
    Value::List items;
    for (const Value& item : value.items()) items.push_back(with_absolute_paths(item));
    return Value::list(std::move(items), value.where());
  }
  if (value.is_map()) {
    Value::Map entries;
    for (const auto& [key, item] : value.entries()) {
      entries.emplace_back(key, with_absolute_paths(item));
    }
    return Value::map(std::move(entries), value.where());
  }
  if (value.kind() != Value::Kind::text || !value.where().source) return value;
  const std::string text = value.as_text();
  if ((!text.ends_with(".yaml") && !text.ends_with(".yml")) || text.starts_with('~')) return value;
  const auto path = std::filesystem::path(*value.where().source).parent_path() / text;
  return Value::text(std::filesystem::absolute(path).string(), value.where());
}

}  // namespace

Value typed(std::string_view type) { return Value().with("type", Value::text(std::string(type))); }

Value one_of(const std::vector<std::string_view>& names) {
  Value::List items;
  for (const std::string_view name : names) items.push_back(Value::text(std::string(name)));
  return Value().with("enum", Value::list(std::move(items)));
}

Value mapping_of(Value::Map properties) {
  return typed("object")
      .with("properties", Value::map(std::move(properties)))
      .with("additionalProperties", Value::boolean(false));
}

Value Whole::schema() const {
  Value schema =
      typed("integer").with("minimum", Value::integer(min)).with("maximum", Value::integer(max));
  if (max < limits::elements) return schema;
  // To a YAML 1.1 reader, 5e8 is text.
  return schema.with("type", Value::list({Value::text("integer"), Value::text("string")}))
      .with("pattern", Value::text("^[0-9]+([.][0-9]*)?[eE][+]?[0-9]+$"));
}

Value Real::schema() const {
  return typed("number").with("minimum", Value::real(min)).with("maximum", Value::real(max));
}

void Version::read(const Value& value, int& version) {
  Whole{1, 1'000'000}.read(value, version);
  if (version == 1) return;
  throw InputError(value.where(), "found {}, and this shardsim reads version 1; use a newer one",
                   version);
}

void Gigabits::read(const Value& value, double& gbps) {
  const bool has_unit = value.kind() == Value::Kind::text && !parse_real(value.as_text()) &&
                        parse_rate(value.as_text());
  gigabits.read(
      has_unit ? Value::real(static_cast<double>(value.as_rate()) * 8 / 1e9, value.where()) : value,
      gbps);
}
Value Gigabits::schema() { return gigabits.schema(); }

void Size::read(const Value& value, Bytes& bytes) {
  bytes = value.as_bytes();
  if (bytes < MiB) {
    throw InputError(value.where(),
                     "found {} bytes; expected at least 1 MiB, written as in 512 GiB", bytes);
  }
}
Value Size::show(Bytes bytes) { return Value::text(exact_size(bytes)); }
Value Size::schema() {
  return any_of({typed("string"), typed("number")}).with("title", Value::text("a size"));
}

void Speed::read(const Value& value, Rate& rate) {
  rate = value.as_rate();
  if (rate < 1'000'000) {
    throw InputError(value.where(),
                     "found {} bytes a second; expected at least 1 MB/s, written as in 6.5 GB/s",
                     rate);
  }
}
Value Speed::show(Rate rate) { return Value::text(exact_size(rate) + "/s"); }
Value Speed::schema() { return Size::schema().with("title", Value::text("a rate")); }

void TimeSpan::read(const Value& value, double& seconds) const {
  const std::optional<double> given = parse_seconds(value.as_text());
  if (!given || *given < least || *given > 1e15) {
    throw InputError(
        value.where(),
        "found {}; expected a time of at least {} s with its unit, as in 10 min or 50000 h",
        excerpt(value.as_text()), least);
  }
  seconds = *given;
}
Value TimeSpan::show(double seconds) {
  const bool in_hours = seconds > 0 && std::fmod(seconds, 3600) == 0;
  return Value::text(
      fmt::format("{} {}", in_hours ? seconds / 3600 : seconds, in_hours ? "h" : "s"));
}
Value TimeSpan::schema() { return typed("string").with("title", Value::text("a time")); }

void Names::read(const Value& value, std::vector<std::string>& names) {
  names.clear();
  for (const Value& item : value.is_list() ? value.items() : Value::List{value}) {
    const std::string text = item.as_text();
    for (const std::string_view name : split(text, ',')) {
      if (!trimmed(name).empty()) names.push_back(lower_case(trimmed(name)));
    }
  }
  if (names.empty()) throw InputError(value.where(), "found no name; expected at least one");
}
Value Names::show(const std::vector<std::string>& names) {
  Value::List items;
  for (const std::string& name : names) items.push_back(Value::text(name));
  return Value::list(std::move(items));
}
Value Names::schema() {
  return any_of({typed("array").with("items", typed("string")), typed("string")})
      .with("title", Value::text("a list of names"));
}

Value Reference::show(const Value& document) {
  const std::string_view name = preset_name(document);
  return name.empty() ? with_absolute_paths(document) : Value::text(std::string(name));
}
Value Reference::schema() const {
  return any_of({typed("string"), typed("object")}).with("title", Value::text(std::string(title)));
}

bool Presence::is_present(const Value& value) {
  if (value.is_map()) return true;
  if (is_word(value, "none")) return false;
  if (const std::optional<bool> flag = flag_in(value)) return *flag;
  throw InputError(value.where(), "found {}; expected a mapping of settings, true or false",
                   excerpt(value.to_string()));
}
Value Presence::schema() { return any_of({typed("object"), typed("boolean"), one_of({"none"})}); }

void Lengths::take(std::vector<Count> all, SeqLen& lengths) {
  constexpr std::size_t most_kept = 1000;
  std::ranges::sort(all);
  const std::size_t kept = std::min(all.size(), most_kept);
  for (std::size_t i = 0; i < kept; ++i)
    lengths.lengths.push_back(all[(2 * i + 1) * all.size() / (2 * kept)]);
  lengths.lengths.back() = all.back();
  if (lengths.max == 0) lengths.max = all.back();
  lengths.min = std::min(lengths.lengths.front(), lengths.max);
}

void Lengths::read(const Value& value, SeqLen& lengths) {
  if (!value.is_map()) {
    length.read(value, lengths.max);
    lengths.min = lengths.max;
    return;
  }
  value.allow_only({"min", "median", "lengths", "max", "sigma", "seed"});
  const Value least = value.get("min"), median = value.get("median"), listed = value.get("lengths");
  if (int{!least.is_null()} + int{!median.is_null()} + int{!listed.is_null()} != 1)
    throw InputError(value.where(), "expected 'max' with one of 'min', 'median' and 'lengths'");
  if (const Value* given = value.find("seed")) seed.read(*given, lengths.seed);
  if (const Value* given = value.find("sigma")) {
    if (median.is_null()) throw InputError(given->where(), "applies only with 'median'; remove it");
    sigma.read(*given, lengths.sigma);
  }
  if (!least.is_null()) length.read(least, lengths.min);
  if (listed.is_null() || value.find("max"))
    Whole{std::max<Count>(lengths.min, 1), length.max}.read(value.at("max"), lengths.max);
  if (!median.is_null()) {
    length.read(median, lengths.median);
    lengths.min = 1;
  } else if (listed.is_list()) {
    std::vector<Count> all;
    Wholes{length}.read(listed, all);
    if (all.empty()) throw InputError(listed.where(), "the list is empty; give some lengths");
    take(std::move(all), lengths);
  } else {
    lengths.file = listed;
  }
}
Value Lengths::show(const SeqLen& lengths) {
  if (!lengths.varies()) return length.show(lengths.max);
  Value shown = lengths.median > 0     ? Value::map({{"median", length.show(lengths.median)},
                                                     {"sigma", Real::show(lengths.sigma)}})
                : lengths.per_sample() ? Value::map({{"lengths", Wholes::show(lengths.lengths)}})
                                       : Value::map({{"min", length.show(lengths.min)}});
  return shown.with("max", length.show(lengths.max))
      .with("seed", seed.show(static_cast<Count>(lengths.seed)));
}
Value Lengths::schema() {
  return any_of(
      {length.schema(), mapping_of({{"min", length.schema()},
                                    {"median", length.schema()},
                                    {"sigma", sigma.schema()},
                                    {"lengths", any_of({typed("string"), Wholes{length}.schema()})},
                                    {"max", length.schema()},
                                    {"seed", seed.schema()}})});
}

void Recomputation::read(const Value& value, Checkpointing& checkpointing) {
  using Kind = Checkpointing::Kind;
  if (!value.is_map()) {
    checkpointing.kind = flag_in(value) == true
                             ? Kind::full
                             : static_cast<Kind>(value.as_choice({"none", "full", "selective"}));
    return;
  }
  value.allow_only({"every", "fraction"});
  if (value.entries().size() != 1) {
    throw InputError(value.where(), "found {}; expected one of 'every' and 'fraction'",
                     excerpt(value.to_string()));
  }
  if (const Value* given = value.find("every")) {
    checkpointing.kind = Kind::every;
    every.read(*given, checkpointing.every);
  } else {
    checkpointing.kind = Kind::fraction;
    fraction.read(value.at("fraction"), checkpointing.fraction);
  }
}
Value Recomputation::show(const Checkpointing& checkpointing) {
  switch (checkpointing.kind) {
    case Checkpointing::Kind::every:
      return Value().with("every", Value::integer(checkpointing.every));
    case Checkpointing::Kind::fraction:
      return Value().with("fraction", Value::real(checkpointing.fraction));
    case Checkpointing::Kind::selective:
      return Value::text("selective");
    default:
      return Value::text(checkpointing.kind == Checkpointing::Kind::full ? "full" : "none");
  }
}
Value Recomputation::schema() {
  return any_of({one_of({"none", "full", "selective"}), mapping_of({{"every", every.schema()}}),
                 mapping_of({{"fraction", fraction.schema()}})});
}

void Wrapping::read(const Value& value, Wrap& wrap) {
  if (!value.is_map()) {
    wrap.kind = static_cast<Wrap::Kind>(value.as_choice({"layer", "none"}));
    return;
  }
  value.allow_only({"min_params"});
  wrap.kind = Wrap::Kind::min_params;
  min_params.read(value.at("min_params"), wrap.min_params);
}
Value Wrapping::show(const Wrap& wrap) {
  if (wrap.kind == Wrap::Kind::min_params) {
    return Value().with("min_params", Value::integer(wrap.min_params));
  }
  return Value::text(wrap.kind == Wrap::Kind::layer ? "layer" : "none");
}
Value Wrapping::schema() {
  return any_of({one_of({"layer", "none"}), mapping_of({{"min_params", min_params.schema()}})});
}

void StateDictKind::read(const Value& value, bool& sharded) {
  sharded = value.as_choice({"full", "FULL_STATE_DICT", "sharded", "SHARDED_STATE_DICT",
                             "LOCAL_STATE_DICT"}) >= 2;
}

void Stragglers::read(const Value& value, std::vector<Straggler>& stragglers) {
  std::set<int> seen;
  for (const Value& item : value.items()) {
    item.allow_only({"rank", "slowdown"});
    Straggler& straggler = stragglers.emplace_back();
    rank.read(item.at("rank"), straggler.rank);
    slowdown.read(item.at("slowdown"), straggler.slowdown);
    if (!seen.insert(straggler.rank).second) {
      throw InputError(item.where(), "rank {} is listed twice; keep one entry", straggler.rank);
    }
  }
}
Value Stragglers::show(const std::vector<Straggler>& stragglers) {
  Value::List items;
  for (const Straggler& straggler : stragglers) {
    items.push_back(Value::map(
        {{"rank", Value::integer(straggler.rank)}, {"slowdown", Value::real(straggler.slowdown)}}));
  }
  return items.empty() ? Value() : Value::list(std::move(items));
}
Value Stragglers::schema() {
  return typed("array").with(
      "items", mapping_of({{"rank", rank.schema()}, {"slowdown", slowdown.schema()}}));
}

void Resharding::read(const Value& value, Options& options) {
  options.reshard_after_forward = flag_in(value);
  if (options.reshard_after_forward) return;
  options.reshard_after_forward = true;
  group_size.read(value, options.reshard_to);
}
Value Resharding::show(const Options& options) {
  if (options.reshard_to > 0) return Value::integer(options.reshard_to);
  return options.reshard_after_forward ? Value::boolean(*options.reshard_after_forward) : Value();
}
Value Resharding::schema() { return any_of({typed("boolean"), group_size.schema()}); }

bool AutoSize::is_auto(const Value& value) { return is_word(value, "auto"); }
Value AutoSize::schema() const { return any_of({size.schema(), one_of({"auto"})}); }

}  // namespace shardsim::form
