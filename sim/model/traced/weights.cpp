#include "sim/model/traced/weights.hpp"

#include "sim/model/traced/row_reader.hpp"

namespace shardsim::model::traced {
namespace {

constexpr int largest_side = 1 << 30;
constexpr std::size_t longest_name = 1000;

enum class ParameterUse : std::uint8_t { trains, frozen, unused };
enum class ModuleKind : std::uint8_t { module, block, linear, head };

struct ParameterRow {
  std::string name;
  int module = 0;
  ParameterUse use = ParameterUse::trains;
  Shape shape;  ///< The dimensions after the first are merged.
};

/// An entry is a name and a row.
const Value& row_of(const Value& entry) {
  if (entry.items().size() != 2) refuse_damaged(entry.where(), "expected a name and a row");
  return entry.items()[1];
}

std::string name_in(const Value& entry) {
  std::string name = entry.items()[0].as_text();
  std::erase_if(name, [](unsigned char c) { return c < ' '; });
  return name;
}

std::vector<ParameterRow> read_parameters(const Value& listed, int modules) {
  std::vector<ParameterRow> rows;
  rows.reserve(listed.items().size());
  for (const Value& entry : listed.items()) {
    RowReader row(row_of(entry));
    ParameterRow read{.name = name_in(entry),
                      .module = row.number(rows.empty() ? 0 : rows.back().module, modules - 1),
                      .use = static_cast<ParameterUse>(row.choice({"trains", "frozen", "unused"}))};
    while (row.has_word()) {
      const Count side = row.number(1, largest_side);
      if (read.shape.rank() < 2)
        read.shape.push_back(side);
      else
        read.shape[1] = Shape::product(read.shape[1], side);
    }
    row.expect_end();
    rows.push_back(std::move(read));
  }
  return rows;
}

class Registrar {
 public:
  Registrar(const Scope& root, const Value& graph)
      : root_(root),
        entries_(graph.at("modules").items()),
        rows_(read_parameters(graph.at("parameters"), static_cast<int>(entries_.size()))) {}

  TracedWeights run() {
    weights_.modules.reserve(entries_.size());
    for (const Value& entry : entries_) add_module(entry);
    return std::move(weights_);
  }

 private:
  [[nodiscard]] int number() const { return static_cast<int>(weights_.modules.size()); }
  [[nodiscard]] int next_parameter() const { return static_cast<int>(weights_.parameters.size()); }
  [[nodiscard]] bool owns(int parameter) const {
    return parameter >= 0 && parameter < std::ssize(rows_) && rows_[parameter].module == number();
  }

  void add_module(const Value& entry) {
    RowReader row(row_of(entry));
    const int above = row.number(number() == 0 ? absent : 0, number() - 1);
    const auto kind = static_cast<ModuleKind>(row.choice({"module", "block", "linear", "head"}));
    const Scope parent(root_.blueprint(),
                       above == absent ? ModuleId{} : weights_.modules[above].id);
    const std::string name = name_in(entry);
    const bool in_block = root_.blueprint().modules[index(parent.id())].layer >= 0;
    if ((above == absent && kind != ModuleKind::module) ||
        (in_block && kind == ModuleKind::block) ||
        parent.name().size() + name.size() > longest_name)
      row.refuse("a module that can stand under this parent");

    TracedModule module{.first_parameter = next_parameter(), .is_block = kind == ModuleKind::block};
    if (kind >= ModuleKind::linear) {
      add_linear(module, parent, name, row, kind == ModuleKind::head);
    } else {
      const Scope scope = above == absent ? root_
                          : module.is_block
                              ? parent.layer(name, row.number(unique_layer, largest_side))
                              : parent.child(name);
      module.id = scope.id();
      while (owns(next_parameter()))
        keep(scope.parameter(rows_[next_parameter()].name, rows_[next_parameter()].shape));
    }
    if (owns(next_parameter())) row.refuse("a linear layer with only a weight and a bias");
    row.expect_end();
    weights_.modules.push_back(std::move(module));
  }

  void add_linear(TracedModule& module, const Scope& parent, const std::string& name,
                  RowReader& row, bool is_head) {
    const int last = static_cast<int>(rows_.size()) - 1;
    const int weight = row.number(0, std::min(next_parameter() + 1, last)),
              bias = row.number(absent, last);
    const bool transposed = row.flag();
    const Shape& shape = rows_[weight].shape;
    if (shape.rank() != 2 || (!owns(weight) && weight >= next_parameter()) || weight == bias)
      row.refuse("a matrix");
    const Count in = shape[transposed ? 0 : 1], out = shape[transposed ? 1 : 0];
    const ParamId tied = owns(weight) ? no<ParamId> : weights_.parameters[weight];
    if (is_head && !transposed) {
      module.head.emplace(parent, Head::causal_lm,
                          HeadOptions{.hidden = in,
                                      .vocabulary = out,
                                      .name = name,
                                      .tied = tied,
                                      .bias = owns(bias),
                                      .llama_style = true});
      module.linear = module.head->projection();
    } else {
      // An output layer over the vocabulary is neither quantised nor part of `all-linear`.
      module.linear = Linear(parent, name, in, {Role::none, out},
                             {.bias = owns(bias),
                              .transposed = transposed,
                              .is_head = out == root_.facts().vocabulary,
                              .tied = tied});
    }
    module.id = module.linear.id();
    module.in_features = in;
    while (owns(next_parameter()) && (next_parameter() == weight || next_parameter() == bias))
      keep(next_parameter() == weight ? module.linear.weight() : module.linear.bias());
  }

  void keep(ParamId id) {
    ParameterSpec& spec = root_.blueprint().parameters[index(id)];
    const ParameterUse use = rows_[next_parameter()].use;
    spec.unused = use == ParameterUse::unused && spec.parameter.trainable;
    spec.parameter.trainable = spec.parameter.trainable && use == ParameterUse::trains;
    weights_.parameters.push_back(id);
  }

  Scope root_;
  const Value::List& entries_;
  std::vector<ParameterRow> rows_;
  TracedWeights weights_;
};

}  // namespace

TracedWeights register_weights(const Scope& root, const Value& graph) {
  if (graph.at("parameters").items().empty())
    refuse_damaged(graph.at("parameters").where(), "the model has no weights");
  root.buffer(graph.at("buffer_bytes").as_count(0, Count{1} << 50));
  return Registrar(root, graph).run();
}

}  // namespace shardsim::model::traced
