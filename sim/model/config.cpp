#include "sim/model/config.hpp"

#include <algorithm>
#include <array>

namespace shardsim::model {
namespace {

constexpr Count largest_size = Count{1} << 24;
constexpr Count most_layers = 4096;

constexpr std::array<std::pair<std::string_view, Activation>, 17> activations{{
    {"relu", Activation::relu},
    {"relu2", Activation::relu_squared},
    {"relu6", Activation::gelu},  // These save their input, as gelu does.
    {"leaky_relu", Activation::gelu},
    {"hardswish", Activation::gelu},
    {"mish", Activation::gelu},
    {"gelu", Activation::gelu},
    {"gelu_pytorch_tanh", Activation::gelu},
    {"gelu_new", Activation::gelu_new},
    {"gelu_accurate", Activation::gelu_new},
    {"gelu_python_tanh", Activation::gelu_new},
    {"gelu_fast", Activation::gelu_fast},
    {"quick_gelu", Activation::quick_gelu},
    {"silu", Activation::silu},
    {"swish", Activation::silu},
    {"tanh", Activation::tanh},
    {"sigmoid", Activation::sigmoid},
}};

}  // namespace

Activation parse_activation(const Value& name) {
  std::vector<std::string_view> names;
  names.reserve(activations.size());
  for (const auto& entry : activations) names.push_back(entry.first);
  return activations[name.as_choice(names)].second;
}

const Value* Config::find(const Key& key) const {
  if (!document_.is_map()) return nullptr;
  for (const char* name : key.names) {
    if (name == nullptr) continue;
    read_.emplace_back(name);
    const Value* value = document_.find(name);
    if (value != nullptr && !value->is_null()) return value;
  }
  return nullptr;
}

bool Config::was_read(std::string_view key) const { return std::ranges::count(read_, key) > 0; }

bool Config::is_null(const char* key) const {
  const Value* value = document_.is_map() ? document_.find(key) : nullptr;
  return value != nullptr && value->is_null();
}

Where Config::where(const Key& key) const {
  if (const Value* value = find(key)) return value->where();
  Where place = document_.where();
  place.key.append(place.key.empty() ? "" : ".").append(key.names[0]);
  return place;
}

Count Config::count(const Key& key, Count fallback, Count least) const {
  const Value* value = find(key);
  return value != nullptr ? value->as_count(least, largest_size) : fallback;
}

int Config::layers(const Key& key, int fallback) const {
  const Value* value = find(key);
  return value != nullptr ? static_cast<int>(value->as_count(1, most_layers)) : fallback;
}

double Config::fraction(const Key& key, double fallback) const {
  const Value* value = find(key);
  return value != nullptr ? value->as_real(0, 1) : fallback;
}

bool Config::flag(const Key& key, bool fallback) const {
  const Value* value = find(key);
  return value != nullptr ? value->as_bool() : fallback;
}

std::string Config::text(const Key& key, std::string_view fallback) const {
  const Value* value = find(key);
  return value != nullptr ? value->as_text() : std::string(fallback);
}

Activation Config::activation(const Key& key, Activation fallback) const {
  const Value* value = find(key);
  return value != nullptr ? parse_activation(*value) : fallback;
}

Count Config::labels() const {
  const Value* names = find("id2label");
  const bool listed = names != nullptr && !names->entries().empty();
  return count("num_labels", listed ? std::ssize(names->entries()) : 2);
}

Config Config::section(const Key& key) const {
  const Value* value = find(key);
  if (value == nullptr) return Config(Value::map({}, where(key)));
  (void)value->entries();  // Refuses anything but a mapping.
  return Config(*value);
}

Count Config::divide(Count whole, Count parts, const Key& key) const {
  if (whole % parts != 0)
    throw InputError(where(key), "{} does not divide {}; choose a divisor of it", parts, whole);
  return whole / parts;
}

}  // namespace shardsim::model
