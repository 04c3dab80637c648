// Layers over [batch, channels, one to three sides].
#include "sim/model/layer_graph/layer_types.hpp"
#include "sim/model/ops/vision.hpp"

namespace shardsim::model {
namespace {

int sides(const LayerSite& site) {
  if (site.input().rank() < 3)
    site.refuse("it takes [batch, channels] and one to three sides; reshape first");
  return site.input().rank() - 2;
}

Shape side_option(const LayerSite& site, const char* key, Count fallback, Count least) {
  const Value* value = site.options().find(key);
  return per_dimension(value != nullptr ? *value : Value::integer(fallback), sides(site), least);
}

/// The arithmetic of nn.Conv2d and nn.MaxPool2d.
struct Window {
  Shape kernel, stride, padding, dilation;

  /// A pool's stride defaults to its kernel.
  Window(const LayerSite& site, bool pool)
      : kernel(per_dimension(site.required("kernel"), sides(site), 1)),
        stride(pool && site.options().find("stride") == nullptr
                   ? kernel
                   : side_option(site, "stride", 1, 1)),
        padding(side_option(site, "padding", 0, 0)),
        dilation(side_option(site, "dilation", 1, 1)) {}

  /// What the window covers beyond the padding.
  [[nodiscard]] Count reach(int side) const {
    return dilation[side] * (kernel[side] - 1) + 1 - 2 * padding[side];
  }

  [[nodiscard]] Shape slide(const LayerSite& site) const {
    Shape output = site.input();
    for (int side = 0; side < kernel.rank(); ++side) {
      if (output[side + 2] < reach(side))
        site.refuse(fmt::format("a kernel of {} does not fit; add padding or enlarge the input",
                                kernel.describe()));
      output[side + 2] = (output[side + 2] - reach(side)) / stride[side] + 1;
    }
    return output;
  }

  [[nodiscard]] Shape spread(const LayerSite& site) const {
    const Shape extra = side_option(site, "output_padding", 0, 0);
    Shape output = site.input();
    for (int side = 0; side < kernel.rank(); ++side) {
      output[side + 2] =
          Shape::product(output[side + 2] - 1, stride[side]) + reach(side) + extra[side];
      if (output[side + 2] < 1) site.refuse("the padding leaves no output; lower it");
    }
    return output;
  }
};

Count read_groups(const LayerSite& site, Count groups, Count channels) {
  if (channels % groups != 0)
    site.refuse(
        fmt::format("{} groups do not divide {} channels; choose a divisor", groups, channels));
  return groups;
}

Layer convolution_layer(const LayerSite& site, bool transposed) {
  const Window window(site, false);
  const Count in = site.input()[1], out = site.size("channels");
  const Count groups =
      read_groups(site, read_groups(site, site.options().count("groups", 1), in), out);
  const Shape output = (transposed ? window.spread(site) : window.slide(site)).with(1, out);
  const Scope scope = site.parent.child(site.name);
  const ParamId weight =
      scope.parameter("weight", window.kernel.inserting(0, (transposed ? out : in) / groups)
                                    .inserting(0, transposed ? in : out));
  const ParamId bias =
      site.options().flag("bias", true) ? scope.parameter("bias", {out}) : no<ParamId>;
  const ConvolutionOptions options{output.without(0).without(0), groups, transposed};
  return {output, [=, id = scope.id()](Tensors x) {
            Trace& trace = x[0].trace();
            const Call call(trace, id);
            return convolution(x[0], trace.parameter(weight), trace.parameter(bias), options);
          }};
}

/// `norm` takes the input, the weight and the bias.
template <typename Norm>
Layer channel_norm(const LayerSite& site, const Scope& scope, bool affine_by_default, Norm norm) {
  const bool affine = site.options().flag("affine", affine_by_default);
  const ParamId weight = affine ? scope.parameter("weight", {site.input()[1]}) : no<ParamId>;
  const ParamId bias = affine ? scope.parameter("bias", {site.input()[1]}) : no<ParamId>;
  return {site.input(), [=, id = scope.id()](Tensors x) {
            Trace& trace = x[0].trace();
            const Call call(trace, id);
            return norm(x[0], trace.parameter(weight), trace.parameter(bias));
          }};
}

Layer resizing(const Shape& output, Tensor (*resize)(const Tensor&, const Shape&)) {
  return {output, [=](Tensors x) { return resize(x[0], output.with(0, x[0].size(0))); }};
}

}  // namespace

Layer conv_layer(const LayerSite& site) { return convolution_layer(site, false); }
Layer conv_transpose_layer(const LayerSite& site) { return convolution_layer(site, true); }

Layer batch_norm_layer(const LayerSite& site) {
  if (site.input().rank() < 2) site.refuse("it takes [batch, channels, …]; reshape first");
  const Scope scope = site.parent.child(site.name);
  const Precision precision = scope.workload().precision;
  const Bytes statistic =
      site.input()[1] * size_of(is_mixed(precision) ? Dtype::fp32 : compute_dtype(precision));
  // The running mean and variance, and the count of batches.
  for (const Bytes bytes : {statistic, statistic, size_of(Dtype::int64)}) scope.buffer(bytes);
  const bool apart = scope.scenario().behaviours.fp32_batch_norm_units;
  scope.blueprint().modules[index(scope.id())].module.own_unit = apart;
  return channel_norm(site, scope, true, [apart](auto& x, const auto& weight, const auto& bias) {
    const Tensor result = batch_norm(apart ? to(x, Dtype::fp32) : x, weight, bias);
    return to(result, x.dtype);
  });
}

Layer instance_norm_layer(const LayerSite& site) {
  sides(site);
  return channel_norm(site, site.parent.child(site.name), false, instance_norm);
}

Layer group_norm_layer(const LayerSite& site) {
  sides(site);
  const Count groups = read_groups(site, site.size("groups"), site.input()[1]);
  return channel_norm(site, site.parent.child(site.name), true,
                      [=](auto& x, const auto& weight, const auto& bias) {
                        return group_norm(x, groups, weight, bias);
                      });
}

Layer max_pool_layer(const LayerSite& site) {
  return resizing(Window(site, true).slide(site), max_pool);
}
Layer avg_pool_layer(const LayerSite& site) {
  return resizing(Window(site, true).slide(site), avg_pool);
}

Layer global_avg_pool_layer(const LayerSite& site) {
  sides(site);
  return {{1, site.input()[1]}, [](Tensors x) {
            const Shape pooled{x[0].size(0), x[0].size(1)};
            return reshape(mean(reshape(x[0], pooled.inserting(2, -1)), 2), pooled);
          }};
}

Layer upsample_layer(const LayerSite& site) {
  const Shape scale = per_dimension(site.required("scale"), sides(site), 1);
  Shape output = site.input();
  for (int side = 0; side < scale.rank(); ++side)
    output[side + 2] = Shape::product(output[side + 2], scale[side]);
  return resizing(output, interpolate);
}

}  // namespace shardsim::model
