#include "sim/model/layer_graph/block.hpp"

#include <algorithm>
#include <map>

#include "sim/base/text.hpp"

namespace shardsim::model {
namespace {

constexpr Count max_repeat = 4096;
constexpr int max_layers = 50'000;
constexpr std::size_t max_depth = 32;
const std::vector<std::string_view> common_keys{"name", "type", "from", "repeat"};

/// Slots number the inputs, and then the result of each step.
struct Step {
  std::function<Tensor(Tensors)> forward;
  std::vector<std::size_t> reads;
};

/// Runs steps in order, and drops each value after its last use. The caller holds the inputs.
class Sequence {
 public:
  Sequence(std::size_t inputs, std::vector<Step> steps)
      : steps_(std::move(steps)), last_use_(inputs + steps_.size()) {
    for (std::size_t step = 0; step < steps_.size(); ++step)
      for (const std::size_t slot : steps_[step].reads) last_use_[slot] = step;
  }

  Tensor operator()(Tensors inputs) const {
    std::vector<Tensor> values(inputs.begin(), inputs.end()), arguments;
    values.reserve(last_use_.size());
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      for (const std::size_t slot : steps_[step].reads) arguments.push_back(values[slot]);
      values.push_back(steps_[step].forward(arguments));
      arguments.clear();
      for (const std::size_t slot : steps_[step].reads)
        if (last_use_[slot] == step) values[slot] = {};
    }
    return values.back();
  }

 private:
  std::vector<Step> steps_;
  std::vector<std::size_t> last_use_;
};

/// The values that a layer may name in `from`.
struct Values {
  std::vector<Shape> shapes;
  std::map<std::string, std::size_t, std::less<>> slots;

  void name(const Value& name, std::size_t slot) {
    const std::string text = name.as_text();
    if (text.empty() || !slots.emplace(text, slot).second)
      throw InputError(name.where(), "the name {} is empty or taken; choose another",
                       excerpt(text));
  }

  [[nodiscard]] std::size_t find(const Value& source, const LayerSite& site,
                                 const Value& layers) const {
    const std::string wanted = source.as_text();
    if (const auto found = slots.find(wanted); found != slots.end()) return found->second;
    for (const Value& layer : layers.items()) {
      const Value* name = layer.find("name");
      if (name != nullptr && name->as_text() == wanted)
        site.refuse(
            fmt::format("it reads {}, which is not before it; a graph has no cycles, so list each "
                        "layer after its inputs",
                        excerpt(wanted)));
    }
    std::vector<std::string_view> names;
    names.reserve(slots.size());
    for (const auto& [name, slot] : slots) names.push_back(name);
    site.refuse(fmt::format("it reads {}, which this block lacks; {}", excerpt(wanted),
                            suggestion(wanted, names)));
  }
};

std::vector<std::string_view> keys_of(const Value& map) {
  std::vector<std::string_view> keys;
  for (const auto& [key, value] : map.entries()) keys.push_back(key);
  return keys;
}

Value optional_map(const Value& map, std::string_view key) {
  const Value* found = map.find(key);
  return found != nullptr && !found->is_null() ? *found : Value::map({});
}

/// `$name` stands for an argument of the block, as an option or as an item of one.
Value substituted(const Value& option, const Value& arguments) {
  if (option.is_list()) {
    Value::List items;
    for (const Value& item : option.items())
      items.push_back(item.is_list() ? item : substituted(item, arguments));
    return Value::list(std::move(items), option.where());
  }
  if (option.kind() != Value::Kind::text || !option.as_text().starts_with('$')) return option;
  const std::string name = option.as_text().substr(1);
  if (const Value* argument = arguments.find(name)) return *argument;
  throw InputError(option.where(), "{} is not an argument of this block; list it under `args`",
                   excerpt(name));
}

class Expander {
 public:
  Expander(const Value& document, bool tokens)
      : blocks_(optional_map(document, "blocks")), tokens_(tokens) {
    for (const LayerType& type : layer_types()) type_names_.push_back(type.name);
    for (const auto& [name, block] : blocks_.entries()) {
      if (std::ranges::any_of(type_names_, [&](auto taken) { return same_name(taken, name); }))
        throw InputError(block.where(), "the type {} exists already; rename the block",
                         excerpt(name));
      block.allow_only({"layers", "args", "inputs", "unit"});
      type_names_.push_back(name);
    }
  }

  /// The layers of `block`, in `scope`, on the inputs of `use`.
  Layer expand(const Scope& scope, const Value& block, const Value& arguments,
               const LayerSite& use) {
    const Value& layers = block.at("layers");
    if (layers.items().empty())
      throw InputError(layers.where(), "there are no layers; list at least one");
    Values values = name_inputs(block, use);
    std::vector<Step> steps;
    for (const Value& written : layers.items()) {
      Value::Map options = written.entries();
      for (auto& [key, option] : options) option = substituted(option, arguments);
      LayerSite site{scope, {}, Value::map(std::move(options), written.where())};
      const std::size_t type = site.spec.at("type").as_choice(type_names_);
      site.name = site.options().text(
          "name", fmt::format("{}_{}", type_names_[type], &written - layers.items().data()));
      add_steps(site, type, connect(site, values, layers), values, steps);
      values.slots["previous"] = values.shapes.size() - 1;
      if (const Value* name = site.options().find("name"))
        values.name(*name, values.shapes.size() - 1);
    }
    return {values.shapes.back(), Sequence(use.inputs.size(), std::move(steps))};
  }

 private:
  static Values name_inputs(const Value& block, const LayerSite& use) {
    const Value* listed = block.find("inputs");
    const Value::List names =
        listed != nullptr ? listed->items() : Value::List{Value::text("input")};
    if (names.size() != use.inputs.size())
      use.refuse(fmt::format("its block takes {} inputs; list as many in `from`", names.size()));
    Values values{use.inputs, {{"previous", 0}}};
    for (std::size_t slot = 0; slot < names.size(); ++slot) values.name(names[slot], slot);
    return values;
  }

  std::vector<std::size_t> connect(const LayerSite& site, const Values& values,
                                   const Value& layers) const {
    const std::size_t previous = values.slots.at("previous");
    const Value* from = site.options().find("from");
    if (from == nullptr) return {previous};
    std::vector<std::size_t> reads;
    for (const Value& source : from->is_list() ? from->items() : Value::List{*from})
      reads.push_back(values.find(source, site, layers));
    if (reads.empty()) site.refuse("`from` is empty; name a layer, or remove it");
    // A pipeline stage hands on one tensor.
    if (!in_unit_ && reads != std::vector{previous}) site.parent.blueprint().can_pipeline = false;
    return reads;
  }

  /// Each repeat takes the one before as its first input.
  void add_steps(LayerSite site, std::size_t type, std::vector<std::size_t> reads, Values& values,
                 std::vector<Step>& steps) {
    const Value* given = site.options().find("repeat");
    const Count repeat = given != nullptr ? given->as_count(1, max_repeat) : 1;
    const std::string name = site.name;
    const int variant = next_variant_++;
    bool alike = false;
    for (Count turn = 0; turn < repeat; ++turn) {
      if (repeat > 1) site.name = fmt::format("{}.{}", name, turn);
      site.inputs.clear();
      for (const std::size_t slot : reads) site.inputs.push_back(values.shapes[slot]);
      if (++expanded_ > max_layers)
        site.refuse(
            fmt::format("the graph expands to more than {} layers; lower `repeat`", max_layers));
      Layer layer = type < layer_types().size() ? built_in(site, layer_types()[type], reads)
                                                : use_block(site, type - layer_types().size(),
                                                            alike ? variant : unique_layer);
      if (layer.output.elements() > Count{1} << 44)
        site.refuse("its output has over 2^44 elements; shrink it");
      alike = layer.output == site.input();
      steps.push_back({std::move(layer.forward), reads});
      reads[0] = values.shapes.size();
      values.shapes.push_back(layer.output);
    }
  }

  Layer built_in(const LayerSite& site, const LayerType& type,
                 const std::vector<std::size_t>& reads) {
    std::vector<std::string_view> keys = common_keys;
    keys.insert(keys.end(), type.options.begin(), type.options.end());
    site.spec.allow_only(keys);
    if (reads.size() < type.least_inputs || reads.size() > type.most_inputs)
      site.refuse(fmt::format("{} takes {} to {} inputs; list them in `from`", type.name,
                              type.least_inputs, type.most_inputs));
    // Only token ids have the input's rank before any embedding has widened them.
    const bool ids =
        tokens_ && site.input().rank() == 2 && (!embedded_ || type.name == "embedding");
    if (ids != (type.name == "embedding"))
      site.refuse(ids ? "token ids need an embedding first"
                      : "an embedding takes the ids of `input: {tokens: N}`");
    embedded_ = true;
    if (site.parent.workload().mode == Mode::generate && !type.per_token)
      site.refuse(
          fmt::format("{} keeps no cache, so it cannot generate; use mode eval", type.name));
    return type.build(site);
  }

  Layer use_block(const LayerSite& site, std::size_t number, int variant) {
    const auto& [name, block] = blocks_.entries()[number];
    if (std::ranges::find(open_, name) != open_.end())
      site.refuse(fmt::format("blocks form a cycle: {} > {}; remove one of these uses",
                              joined(open_, " > "), name));
    if (open_.size() == max_depth)
      site.refuse(fmt::format("blocks nest more than {} deep; flatten them", max_depth));
    const bool unit = !in_unit_ && Config(block).flag("unit", true);
    const Scope scope = unit ? site.parent.layer(site.name, variant) : site.parent.child(site.name);
    open_.push_back(name);
    const Override inside(in_unit_, in_unit_ || unit);
    Layer layer = expand(scope, block, arguments_of(site, optional_map(block, "args")), site);
    open_.pop_back();
    layer.forward = called(scope.id(), unit, std::move(layer.forward));
    return layer;
  }

  static Value arguments_of(const LayerSite& site, const Value& defaults) {
    std::vector<std::string_view> keys = keys_of(defaults);
    keys.insert(keys.end(), common_keys.begin(), common_keys.end());
    site.spec.allow_only(keys);
    Value::Map arguments = defaults.entries();
    for (auto& [key, argument] : arguments)
      if (argument.is_null() || site.spec.find(key) != nullptr)
        argument = site.required(key.c_str());
    return Value::map(std::move(arguments));
  }

  static std::function<Tensor(Tensors)> called(ModuleId id, bool unit,
                                               std::function<Tensor(Tensors)> forward) {
    return [id, unit, body = std::move(forward)](Tensors x) {
      if (!unit) {
        const Call call(x[0].trace(), id);
        return body(x);
      }
      return run_layer(id, x[0],
                       [&body, others = std::vector(x.begin() + 1, x.end())](const Tensor& first) {
                         std::vector<Tensor> inputs{first};
                         inputs.insert(inputs.end(), others.begin(), others.end());
                         return body(inputs);
                       });
    };
  }

  Value blocks_;
  std::vector<std::string_view> type_names_;  ///< The built-in ones, then the blocks.
  std::vector<std::string_view> open_;        ///< The blocks being expanded, outermost first.
  bool tokens_, embedded_ = false, in_unit_ = false;
  int expanded_ = 0, next_variant_ = 0;
};

}  // namespace

Layer expand_layers(const Scope& root, const Value& document, const Shape& input, bool tokens) {
  return Expander(document, tokens)
      .expand(root, document, Value::map({}), {root, {}, document, {input}});
}

}  // namespace shardsim::model
