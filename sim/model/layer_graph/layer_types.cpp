#include "sim/model/layer_graph/layer_types.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/model/architectures/transformer.hpp"

namespace shardsim::model {
namespace {

constexpr std::size_t many = 64;

/// A dimension other than the batch, counted as PyTorch counts them.
int dimension(const LayerSite& site, const Value& value) {
  const int rank = site.input().rank();
  const int dim =
      site.input().position(static_cast<int>(value.as_count(-Shape::max_rank, Shape::max_rank)));
  if (dim < 1 || dim >= rank)
    site.refuse(fmt::format("dimension {} is the batch or absent; use 1 to {}", value.to_string(),
                            rank - 1));
  return dim;
}

Count features(const LayerSite& site) {
  if (site.input().rank() < 2) site.refuse("it needs a dimension of features after the batch");
  return site.input()[-1];
}

void require_sequences(const LayerSite& site) {
  for (const Shape& shape : site.inputs)
    if (shape.rank() != 3)
      site.refuse("it takes [batch, tokens, features]; reshape or transpose first");
}

template <typename Function>
Layer mapping(const Shape& output, Function function) {
  return {output, [function = std::move(function)](Tensors x) { return function(x[0]); }};
}

Layer linear_layer(const LayerSite& site) {
  const Count out = site.size("features");
  const Linear module(site.parent, site.name, features(site), {Role::none, out},
                      {.bias = site.options().flag("bias", true)});
  return mapping(site.input().with(-1, out), module);
}

Layer embedding_layer(const LayerSite& site) {
  const Count width = site.size("features"), rows = site.size("vocabulary");
  site.parent.facts().vocabulary = std::max(site.parent.facts().vocabulary, rows);
  return mapping(site.input().inserting(2, width),
                 Embedding(site.parent, site.name, rows, width, Embedding::Kind::table));
}

Layer positions_layer(const LayerSite& site) {
  require_sequences(site);
  const Count length = site.size("length");
  if (site.input()[1] > length)
    site.refuse(fmt::format("it has only {} positions; raise `length`", length));
  const Embedding table(site.parent, site.name, length, features(site), Embedding::Kind::table);
  return mapping(site.input(), [=](const Tensor& x) { return x + table(position_ids(x)); });
}

template <NormKind kind>
Layer norm_layer(const LayerSite& site) {
  return mapping(site.input(), Norm(site.parent, site.name, features(site), kind));
}

template <Activation activation>
Layer activation_layer(const LayerSite& site) {
  return mapping(site.input(), [](const Tensor& x) { return activate(x, activation); });
}

Layer relu_layer(const LayerSite& site) {
  return mapping(site.input(), site.options().flag("inplace", false) ? relu_in_place : relu);
}

Layer leaky_relu_layer(const LayerSite& site) {
  if (site.options().flag("inplace", false)) return mapping(site.input(), relu_in_place);
  return mapping(site.input(), [](const Tensor& x) {
    return unary(x, "leaky_relu", "leaky_relu_backward", Saves::input);
  });
}

Layer softmax_layer(const LayerSite& site) {
  return mapping(site.input(), [](const Tensor& x) { return softmax(x); });
}

Layer dropout_layer(const LayerSite& site) {
  return mapping(site.input(), [p = site.options().fraction("p", 0.5)](const Tensor& x) {
    return dropout(x, p);
  });
}

/// Four projections round `attend`. A second input gives the keys and values.
class AttentionLayer {
 public:
  explicit AttentionLayer(const LayerSite& site) {
    require_sequences(site);
    const Config options = site.options();
    const Count heads = site.size("heads"), width = features(site), memory = site.inputs.back()[2];
    if (options.find("head_dim") == nullptr && width % heads != 0)
      site.refuse(fmt::format("{} heads do not divide {} features; change them or give head_dim",
                              heads, width));
    const Sizes sizes{.hidden = width,
                      .heads = heads,
                      .kv_heads = options.count("kv_heads", heads),
                      .head_size = options.count("head_dim", width / heads)};
    if (heads % sizes.kv_heads != 0) site.refuse("kv_heads must divide heads");
    head_size_ = sizes.head_size;
    causal_ = options.flag("causal", false);
    dropout_ = options.fraction("dropout", 0);
    if (causal_ && site.inputs.size() > 1)
      site.refuse("attention to a second input cannot be causal");
    if (!causal_ && site.parent.workload().mode == Mode::generate)
      site.refuse("generation needs `causal: true`");
    const Scope scope = site.parent.child(site.name);
    const LinearOptions linear{.bias = options.flag("bias", true)};
    id_ = scope.id();
    q_ = Linear(scope, "q_proj", width, sizes.query(), linear);
    k_ = Linear(scope, "k_proj", memory, sizes.key(), linear);
    v_ = Linear(scope, "v_proj", memory, sizes.value(), linear);
    out_ = Linear(scope, "o_proj", sizes.query().width, sizes.output(), linear);
  }

  Tensor operator()(Tensors x) const {
    Trace& trace = x[0].trace();
    const Call call(trace, id_);
    const Tensor q = split_heads(q_(x.front()), head_size_);
    const Tensor k = split_heads(k_(x.back()), head_size_);
    const Tensor v = split_heads(v_(x.back()), head_size_);
    AttentionOptions options{.causal = causal_, .dropout = dropout_};
    if (causal_ && trace.workload().attention == Attention::eager && attention_reads_masks(trace))
      options.mask = filled(trace, {q.size(2), trace.generating() ? key_length(trace) : k.size(2)},
                            q.dtype, "attention mask");
    Tensor output = attend(q, k, v, options).output;
    options.mask = {};
    output = merge_heads(output);
    return out_(output);
  }

 private:
  ModuleId id_{};
  Linear q_, k_, v_, out_;
  Count head_size_ = 0;
  bool causal_ = false;
  double dropout_ = 0;
};

Layer attention_layer(const LayerSite& site) { return {site.input(), AttentionLayer(site)}; }

Layer folding(const LayerSite& site, Tensor (*combine)(const Tensor&, const Tensor&)) {
  Shape output = site.input();
  for (const Shape& shape : site.inputs) {
    bool fits = shape.rank() == output.rank();
    for (int dim = 0; fits && dim < shape.rank(); ++dim)
      fits = shape[dim] == output[dim] || shape[dim] == 1 || output[dim] == 1;
    if (!fits) site.refuse("sizes must be equal, or 1, in every dimension");
    output = broadcast(output, shape);
  }
  if (combine == add_in_place && output != site.input())
    site.refuse("the first input is too small to add into; drop `inplace`");
  return {output, [=](Tensors x) {
            Tensor result = x[0];
            for (const Tensor& other : x.subspan(1)) result = combine(result, other);
            return result;
          }};
}

Layer add_layer(const LayerSite& site) {
  return site.options().flag("inplace", false) ? folding(site, add_in_place)
                                               : folding(site, operator+);
}

Layer multiply_layer(const LayerSite& site) { return folding(site, operator*); }

Layer concat_layer(const LayerSite& site) {
  const Value* given = site.options().find("dim");
  const int dim = dimension(site, given != nullptr ? *given : Value::integer(1));
  Shape output = site.input().with(dim, 0);
  for (const Shape& shape : site.inputs) {
    if (shape.rank() != output.rank() || shape.with(dim, 0) != output.with(dim, 0))
      site.refuse(
          fmt::format("sizes must be equal except in dimension {}; check the input's shape, "
                      "strides and padding",
                      dim));
    output[dim] += shape[dim];
    if (output[dim] > Count{1} << 60) Shape::too_large();
  }
  return {output, [=](Tensors x) {
            std::vector<const Tensor*> parts;
            for (const Tensor& part : x) parts.push_back(&part);
            return cat(parts, dim);
          }};
}

Layer flatten_layer(const LayerSite& site) {
  return mapping({1, site.input().elements()},
                 [](const Tensor& x) { return reshape(x, {x.size(0), -1}); });
}

Layer reshape_layer(const LayerSite& site) {
  const Value::List& sizes = site.required("shape").items();
  if (sizes.empty() || std::ssize(sizes) >= Shape::max_rank)
    site.refuse("`shape` lists one to four sizes, without the batch");
  Shape wanted{1}, known{1};
  int open = 0;
  for (const Value& value : sizes) {
    const Count size = value.as_count(-1, Count{1} << 40);
    if (size == 0 || (size < 0 && open != 0))
      site.refuse("sizes are positive, but for one that may be -1");
    if (size < 0) open = wanted.rank();
    wanted.push_back(size);
    known.push_back(std::max<Count>(size, 1));
  }
  const Count elements = site.input().elements();
  if (open != 0) known[open] = elements / known.elements();
  if (known.elements() != elements)
    site.refuse(fmt::format("{} elements do not make {}", elements, wanted.without(0).describe()));
  return mapping(known, [=](const Tensor& x) { return reshape(x, wanted.with(0, x.size(0))); });
}

Layer transpose_layer(const LayerSite& site) {
  const Value::List& dims = site.required("dims").items();
  if (dims.size() != 2) site.refuse("`dims` lists the two dimensions to swap");
  const int a = dimension(site, dims[0]), b = dimension(site, dims[1]);
  return mapping(site.input().with(a, site.input()[b]).with(b, site.input()[a]),
                 [=](const Tensor& x) { return transpose(x, a, b); });
}

Layer mean_layer(const LayerSite& site) {
  const int dim = dimension(site, site.required("dim"));
  return mapping(site.input().without(dim),
                 [=](const Tensor& x) { return reshape(mean(x, dim), x.shape.without(dim)); });
}

}  // namespace

const Value& LayerSite::required(const char* key) const {
  const Value* value = spec.find(key);
  if (value == nullptr || value->is_null()) refuse(fmt::format("`{}` is missing; add it", key));
  return *value;
}

void LayerSite::refuse(std::string_view problem) const {
  std::string shapes;
  for (const Shape& shape : inputs) {
    shapes += shapes.empty() ? " on [batch" : " and [batch";
    for (int dim = 1; dim < shape.rank(); ++dim) shapes += fmt::format(", {}", shape[dim]);
    shapes += ']';
  }
  const std::string& above = parent.name();
  throw InputError(spec.where(), "layer {}{}: {}",
                   excerpt(above.empty() ? name : above + "." + name), shapes, problem);
}

const std::vector<LayerType>& layer_types() {
  static const std::vector<LayerType> types{
      {"linear", linear_layer, {"features", "bias"}, true},
      {"embedding", embedding_layer, {"vocabulary", "features"}, true},
      {"positions", positions_layer, {"length"}, true},
      {"attention",
       attention_layer,
       {"heads", "kv_heads", "head_dim", "causal", "dropout", "bias"},
       true,
       1,
       2},
      {"conv",
       conv_layer,
       {"channels", "kernel", "stride", "padding", "dilation", "groups", "bias"}},
      {"conv_transpose",
       conv_transpose_layer,
       {"channels", "kernel", "stride", "padding", "output_padding", "dilation", "groups", "bias"}},
      {"batch_norm", batch_norm_layer, {"affine"}},
      {"instance_norm", instance_norm_layer, {"affine"}},
      {"group_norm", group_norm_layer, {"groups", "affine"}},
      {"layer_norm", norm_layer<NormKind::layer>, {}, true},
      {"rms_norm", norm_layer<NormKind::rms>, {}, true},
      {"relu", relu_layer, {"inplace"}, true},
      {"leaky_relu", leaky_relu_layer, {"inplace"}, true},
      {"gelu", activation_layer<Activation::gelu>, {}, true},
      {"silu", activation_layer<Activation::silu>, {}, true},
      {"tanh", activation_layer<Activation::tanh>, {}, true},
      {"sigmoid", activation_layer<Activation::sigmoid>, {}, true},
      {"softmax", softmax_layer, {}, true},
      {"dropout", dropout_layer, {"p"}, true},
      {"max_pool", max_pool_layer, {"kernel", "stride", "padding", "dilation"}},
      {"avg_pool", avg_pool_layer, {"kernel", "stride", "padding"}},
      {"global_avg_pool", global_avg_pool_layer, {}},
      {"upsample", upsample_layer, {"scale"}},
      {"add", add_layer, {"inplace"}, true, 2, many},
      {"multiply", multiply_layer, {}, true, 2, many},
      {"concat", concat_layer, {"dim"}, false, 2, many},
      {"flatten", flatten_layer, {}},
      {"reshape", reshape_layer, {"shape"}},
      {"transpose", transpose_layer, {"dims"}},
      {"mean", mean_layer, {"dim"}},
  };
  return types;
}

}  // namespace shardsim::model
