// The built-in layers of a layer graph.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/model/config.hpp"

namespace shardsim::model {

/// One use of a layer, with its block's arguments filled in.
struct LayerSite {
  Scope parent;
  std::string name;
  Value spec;
  std::vector<Shape> inputs;  ///< With a batch of one.

  [[nodiscard]] const Shape& input() const { return inputs.front(); }
  [[nodiscard]] Config options() const { return Config(spec); }
  /// An option that has no default.
  [[nodiscard]] const Value& required(const char* key) const;
  [[nodiscard]] Count size(const char* key) const { return required(key).as_count(1, 1 << 24); }
  /// Throws InputError with the layer's full name and the shapes that reach it.
  [[noreturn]] void refuse(std::string_view problem) const;
};

using Tensors = std::span<const Tensor>;

struct Layer {
  Shape output;
  std::function<Tensor(Tensors)> forward;
};

struct LayerType {
  std::string_view name;
  Layer (*build)(const LayerSite&);
  std::vector<std::string_view> options;
  /// Whether it treats every token apart, or keeps a cache, so that it can generate.
  bool per_token = false;
  std::size_t least_inputs = 1, most_inputs = 1;
};

const std::vector<LayerType>& layer_types();

// Those over channels and sides, from spatial_layers.cpp.
Layer conv_layer(const LayerSite& site);
Layer conv_transpose_layer(const LayerSite& site);
Layer batch_norm_layer(const LayerSite& site);
Layer instance_norm_layer(const LayerSite& site);
Layer group_norm_layer(const LayerSite& site);
Layer max_pool_layer(const LayerSite& site);
Layer avg_pool_layer(const LayerSite& site);
Layer global_avg_pool_layer(const LayerSite& site);
Layer upsample_layer(const LayerSite& site);

}  // namespace shardsim::model
