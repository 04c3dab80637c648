#include "sim/model/layer_graph/layer_graph.hpp"

#include <algorithm>

#include "sim/model/architectures/transformer.hpp"
#include "sim/model/layer_graph/block.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::model {
namespace {

constexpr Count format_version = 1;

enum class LossKind : std::uint8_t { cross_entropy, mse, l1, bce_with_logits };

void check_version(const Value& document) {
  const Value* version = document.find("version");
  if (version != nullptr && version->as_count(1, 1 << 24) > format_version)
    throw InputError(
        version->where(),
        "this layer graph has version {}, and this shardsim reads {}; upgrade shardsim",
        version->to_string(), format_version);
}

/// One sample's shape, behind a batch of one.
Shape read_sample(const Scope& root, const Value& listed) {
  std::vector<Count> sizes;
  for (const Value& size : listed.items()) sizes.push_back(size.as_count(1, 1 << 24));
  Where where = listed.where();
  if (const std::vector<Count>& given = root.workload().input_shape; !given.empty()) {
    where = root.scenario().where(keys::input_shape);
    if (given.size() != sizes.size())
      throw InputError(where,
                       "has {} sizes, and the model takes {}, such as {}; leave out the batch",
                       given.size(), sizes.size(), listed.to_string());
    sizes = given;
  }
  if (sizes.empty() || std::ssize(sizes) >= Shape::max_rank)
    throw InputError(where, "a sample has {} dimensions; list one to four, without the batch",
                     sizes.size());
  root.facts().input_shape = sizes;
  Shape shape{1};
  for (const Count size : sizes) shape.push_back(size);
  return shape;
}

/// Varying lengths need weights whose shapes do not depend on the length.
void check_shortest(const Scope& root, const Value& document) {
  const SeqLen& lengths = root.workload().seq_len;
  if (lengths.min == lengths.max) return;
  Blueprint shortest(root.scenario());
  expand_layers(Scope(shortest, ModuleId{}), document, {1, lengths.min}, true);
  if (!std::ranges::equal(shortest.parameters, root.blueprint().parameters, {},
                          &ParameterSpec::shape, &ParameterSpec::shape))
    throw InputError(root.scenario().where(keys::seq_len),
                     "this model's weights depend on the length; give one length");
}

class LayerGraph : public Net {
 public:
  LayerGraph(const Scope& root, const Value& document) {
    const Value& input = document.at("input");
    input.allow_only({"shape", "tokens"});
    if (input.entries().size() != 1)
      throw InputError(input.where(), "give either `shape` or `tokens`");
    Facts& facts = root.facts();
    tokens_ = facts.takes_tokens = input.find("tokens") != nullptr;
    if (tokens_) {
      facts.seq_len = input.at("tokens").as_count(1, 1 << 24);
      if (root.workload().seq_len.max > 0) facts.seq_len = root.workload().seq_len.max;
    }
    sample_ = tokens_ ? Shape{1, facts.seq_len} : read_sample(root, input.at("shape"));
    body_ = expand_layers(root, document, sample_, tokens_);
    if (tokens_) check_shortest(root, document);
    if (const Value* loss = document.find("loss"))
      loss_ =
          static_cast<LossKind>(loss->as_choice({"cross_entropy", "mse", "l1", "bce_with_logits"}));
    if (loss_ == LossKind::cross_entropy && body_.output.rank() < 2)
      throw InputError(document.at("layers").where(),
                       "the last layer leaves no dimension of classes; use another `loss`");
    if (root.workload().head != Head::usual)
      facts.warnings.emplace_back(
          "workload.head has no effect: a layer graph ends in its own layers and loss");
  }

  Output forward(Trace& trace) const override {
    const Tensor input =
        tokens_ ? token_ids(trace) : trace.real_input(sample_.with(0, trace.batch()));
    const Tensor output = body_.forward({&input, 1});
    return {trace.generating() ? Tensor{} : loss(output), output};
  }

 private:
  /// Classes are the last dimension of a model of tokens, and the channels of any other.
  [[nodiscard]] Tensor loss(const Tensor& output) const {
    Trace& trace = output.trace();
    if (loss_ == LossKind::cross_entropy) {
      const Tensor logits = tokens_ ? reshape(output, {-1, output.size(-1)}) : output;
      return classification_loss(logits, trace.input(logits.shape.without(1)));
    }
    const Tensor target = trace.real_input(output.shape);
    if (loss_ == LossKind::mse) return mse_loss(output, target);
    return loss_ == LossKind::l1 ? l1_loss(output, target) : bce_with_logits(output, target);
  }

  bool tokens_ = false;
  Shape sample_;
  Layer body_;
  LossKind loss_ = LossKind::cross_entropy;
};

}  // namespace

std::unique_ptr<Net> build_layer_graph(const Scope& root, const Value& document) {
  check_version(document);
  document.allow_only({"version", "name", "input", "blocks", "layers", "loss"});
  return std::make_unique<LayerGraph>(root, document);
}

}  // namespace shardsim::model
