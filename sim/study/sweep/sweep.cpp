#include "sim/study/sweep/sweep.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "sim/analysis/summary.hpp"
#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/scenario/software_keys.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::study {
namespace {

/// Whole numbers up to this are exact in a double.
constexpr double largest_exact = 9e15;

/// A sweep's topic is that of the first of so many points that is valid.
constexpr std::size_t points_asked = 100;

struct Range {
  double first = 0, last = 0, step = 1;
  bool geometric = false;
};

/// FIRST..LAST, with :STEP or :xFACTOR. Text that does not begin with a number, such as a path, is
/// no range.
std::optional<Range> range_in(const Value& written) {
  if (written.kind() != Value::Kind::text) return std::nullopt;
  const std::string text = written.as_text();
  const std::size_t dots = text.find("..");
  if (dots == std::string::npos) return std::nullopt;
  const std::optional<double> first = parse_real(trimmed(std::string_view(text).substr(0, dots)));
  if (!first) {
    const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
    if (!is_digit(text.front()) || !is_digit(text[dots + 2])) return std::nullopt;
    throw InputError(written.where(),
                     "found {}; a range takes plain numbers, as in 1024..4096:x2, so list values "
                     "that have units, as in 1GiB,2GiB,4GiB",
                     excerpt(text));
  }

  const auto parts = split(std::string_view(text).substr(dots + 2), ':');
  std::string_view stride = parts.size() > 1 ? trimmed(parts[1]) : "1";
  const bool geometric = stride.starts_with('x') || stride.starts_with('*');
  if (geometric) stride.remove_prefix(1);
  const std::optional<double> last = parse_real(trimmed(parts[0])), step = parse_real(stride);
  const bool rises = last && step && *last >= *first && (geometric ? *step > 1 : *step > 0);
  if (parts.size() > 2 || !rises || (geometric && *first <= 0)) {
    throw InputError(written.where(),
                     "found {}; expected a rising range, such as 1..8, 0..64:16 or 8..512:x2",
                     excerpt(text));
  }
  return Range{*first, *last, *step, geometric};
}

/// Twelve digits, so that 0.1..0.3:0.1 ends in 0.3.
Value number(double value, const Where& where) {
  if (std::abs(value) > largest_exact) return Value::real(value, where);
  if (value != std::round(value)) value = *parse_real(fmt::format("{:.12g}", value));
  return value == std::round(value) ? Value::integer(std::llround(value), where)
                                    : Value::real(value, where);
}

void append_range(const Range& range, const Where& where, Value::List& values) {
  const double strides = range.geometric ? std::log(range.last / range.first) / std::log(range.step)
                                         : (range.last - range.first) / range.step;
  const double count = std::floor(strides + 1e-9) + 1;
  if (count + static_cast<double>(values.size()) > max_sweep_points) {
    throw InputError(where, "{:.6g} values are more than the limit of {}; take larger steps", count,
                     max_sweep_points);
  }
  for (int i = 0; i < static_cast<int>(count); ++i) {
    values.push_back(number(
        range.geometric ? range.first * std::pow(range.step, i) : range.first + range.step * i,
        where));
  }
}

/// `{workload: {seq_len: [1, 2]}}` means `{workload.seq_len: [1, 2]}`.
void collect_keys(const std::string& prefix, const Value& block, Value::Map& keys) {
  for (const auto& [written, value] : block.entries()) {
    const std::string key = prefix + written;
    if (value.is_map() && is_key_group(canonical_key(key))) {
      collect_keys(key + '.', value, keys);
    } else {
      keys.emplace_back(key, value);
    }
  }
}

bool is_inside(std::string_view key, std::string_view group) {
  return key.starts_with(group) && key.size() > group.size() && key[group.size()] == '.';
}

Sweep::Axis read_axis(const std::string& written, const Value& values) {
  const std::string canonical = canonical_key(written);
  const std::string key = is_key(canonical) || is_key_group(canonical) ? canonical : written;
  (void)with_setting({}, key, Value::null(values.where()));  // Refuses an unknown key.
  for (const std::string_view once :
       {Key("sweep"), keys::accelerate, keys::deepspeed, keys::launch}) {
    if (key != once && !is_inside(key, once)) continue;
    throw InputError(values.where(),
                     "'{}' is read once, as the scenario is loaded; vary the settings that it "
                     "gives instead, which `shardsim show` lists",
                     once);
  }
  Sweep::Axis axis{key, expand_values(values)};
  for (Value& value : axis.values) value = version_as_text(key, value);
  if (axis.values.empty()) {
    throw InputError(values.where(), "{} has no values; give it some, as in [1, 2, 4]", key);
  }
  return axis;
}

/// Whether setting `later` undoes `earlier`, as `cluster.nodes` does `cluster.world_size`.
bool undoes(const std::string& later, const std::string& earlier) {
  const Value one = Value::integer(1);
  return later == earlier ||
         !with_setting(with_setting({}, earlier, one), later, one).find_path(earlier);
}

void add_axes(const Value::Map& keys, std::vector<Sweep::Axis>& axes) {
  std::vector<Sweep::Axis> added;
  for (const auto& [written, values] : keys) {
    Sweep::Axis axis = read_axis(written, values);
    for (const Sweep::Axis& earlier : added) {
      if (is_inside(axis.key, earlier.key) || !undoes(axis.key, earlier.key)) continue;
      throw InputError(values.where(), "varying {} would undo {}; {}", axis.key, earlier.key,
                       is_inside(earlier.key, axis.key) ? "vary it first" : "keep one of the two");
    }
    added.push_back(std::move(axis));
  }
  const auto earlier_axes = std::ssize(axes);
  std::vector<bool> dropped(earlier_axes);
  for (Sweep::Axis& axis : added) {
    const auto end = axes.begin() + earlier_axes;
    const auto same = std::find_if(
        axes.begin(), end, [&](const Sweep::Axis& earlier) { return earlier.key == axis.key; });
    if (same != end) {
      *same = std::move(axis);
      continue;
    }
    for (int i = 0; i < earlier_axes; ++i) {
      if (!is_inside(axis.key, axes[i].key) && undoes(axis.key, axes[i].key)) dropped[i] = true;
    }
    axes.push_back(std::move(axis));
  }
  for (auto i = earlier_axes; i-- > 0;) {
    if (dropped[i]) axes.erase(axes.begin() + i);
  }
}

/// The setting, and each that its mapping holds.
void unfold(const std::string& key, const Value& value, Value::Map& settings) {
  settings.emplace_back(key, value);
  if (!value.is_map() || !(is_key_group(key) || key == "model")) return;
  for (const auto& [name, entry] : value.entries()) {
    unfold(fmt::format("{}.{}", key, name), entry, settings);
  }
}

/// Whether the axis gives `key` itself, or its rival, other values.
bool contests(const Sweep::Axis& axis, const std::string& key) {
  if (is_inside(axis.key, key)) return false;
  if (!is_inside(key, axis.key)) return undoes(axis.key, key);
  return std::any_of(axis.values.begin(), axis.values.end(), [&](const Value& value) {
    return value.is_map() && value.find_path(key.substr(axis.key.size() + 1)) != nullptr;
  });
}

}  // namespace

Value::List expand_values(const Value& written) {
  Value::List values;
  if (written.is_null()) return values;
  for (const Value& item : written.is_list() ? written.items() : Value::List{written}) {
    if (const std::optional<Range> range = range_in(item)) {
      append_range(*range, item.where(), values);
    } else {
      values.push_back(item);
    }
  }
  return values;
}

Sweep::Sweep(importers::LoadedScenario scenario, const Value::Map& vary, const Value::Map& settings)
    : scenario_(std::move(scenario)) {
  const Value document = scenario_.document();
  base_ = document.without("sweep");
  Value::Map block;
  if (const Value* written = document.find("sweep"); written && !written->is_null()) {
    collect_keys("", *written, block);
  }
  add_axes(block, axes_);
  add_axes(vary, axes_);
  if (axes_.empty()) {
    throw InputError({.source = document.where().source},
                     "there is nothing to vary; add a `sweep` block, or give --vary, as in "
                     "--vary cluster.world_size=8..64:x2");
  }
  hold(settings, vary);
  double points = 1;
  for (const Axis& axis : axes_) points *= static_cast<double>(axis.values.size());
  if (points > max_sweep_points) {
    throw InputError(axes_.back().values.front().where(),
                     "the sweep has {:.6g} points, and the limit is {}; vary fewer values", points,
                     max_sweep_points);
  }
  size_ = static_cast<std::size_t>(points);
}

/// Drops the block's axes that would undo a setting. A setting within a group that is varied whole,
/// as `cluster.nodes` is within `cluster`, becomes an axis of one value, so that it is set last.
void Sweep::hold(const Value::Map& settings, const Value::Map& vary) {
  Value::Map held;
  for (const auto& [written, value] : settings) {
    const std::string key = canonical_key(written);
    unfold(is_key(key) || is_key_group(key) ? key : written, value, held);
  }
  std::vector<Axis> asked, last;
  add_axes(vary, asked);
  for (const auto& setting : held) {
    const std::string& key = setting.first;
    const auto rival = std::find_if(asked.begin(), asked.end(),
                                    [&](const Axis& axis) { return contests(axis, key); });
    if (rival != asked.end()) {
      warnings_.push_back(
          fmt::format("{} is set, but {} is varied; the varied values are used", key, rival->key));
      continue;
    }
    const auto surrounds = [&](const Axis& axis) { return is_inside(key, axis.key); };
    std::erase_if(axes_, [&](const Axis& axis) { return !surrounds(axis) && contests(axis, key); });
    const bool is_unfolded = setting.second.is_map() && is_key_group(key);
    if (!is_unfolded && std::any_of(axes_.begin(), axes_.end(), surrounds)) {
      std::erase_if(last, [&](const Axis& axis) { return axis.key == key; });
      last.push_back({key, {setting.second}});
    }
    // With its last axis gone, the sweep is the one point that is set.
    if (axes_.empty()) axes_.push_back({key, {setting.second}});
  }
  axes_.insert(axes_.end(), last.begin(), last.end());
}

Value Sweep::point(std::size_t index) const {
  ensure(index < size_, "a point is within its sweep");
  Value::Map point(axes_.size());
  for (std::size_t axis = axes_.size(); axis-- > 0;) {
    const Value::List& values = axes_[axis].values;
    point[axis] = {axes_[axis].key, values[index % values.size()]};
    index /= values.size();
  }
  return Value::map(std::move(point));
}

Value Sweep::document(const Value& point) const {
  return scenario_.document(point.entries()).without("sweep");
}

Topic topic_of(const Sweep& sweep, const Library& library) {
  const auto varies = [&sweep](std::initializer_list<std::string_view> keys) {
    return std::any_of(sweep.axes().begin(), sweep.axes().end(), [&](const Sweep::Axis& axis) {
      return axis.values.size() > 1 && std::count(keys.begin(), keys.end(), axis.key) > 0;
    });
  };
  for (std::size_t index = 0; index < std::min(sweep.size(), points_asked); ++index) {
    try {
      const analysis::Setup setup = prepare(sweep.document(sweep.point(index)), library);
      return {varies({"model"}) ? "" : setup.scenario.model.name,
              varies({"cluster", keys::machine, keys::gpu}) ? "" : setup.cluster.gpu_name(),
              setup.model.facts().takes_tokens};
    } catch (const InputError&) {
      continue;
    }
  }
  return {};
}

Value simulate_point(const Value& point, const std::function<Value()>& document,
                     const Library& library, analysis::SharedWork& shared) {
  Value::Map row{{"point", point}};
  try {
    const Value summary =
        to_value(analysis::summarize(evaluate(document(), library, {.shared = &shared})));
    row.insert(row.end(), summary.entries().begin(), summary.entries().end());
  } catch (const InputError& error) {
    row.emplace_back("error", Value::text(error.what()));
  } catch (const std::logic_error& defect) {
    row.emplace_back("error", Value::text(std::string(internal_error) + defect.what()));
  }
  return Value::map(std::move(row));
}

}  // namespace shardsim::study
