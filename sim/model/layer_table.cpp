#include <algorithm>

#include "sim/model/model.hpp"

namespace shardsim::model {

// A row is a layer, or a module outside the layers that has none below it. What belongs to neither,
// such as masks and the loss, goes to a last row. Saved bytes count where they were made.
std::vector<LayerRow> Model::layer_table(const TraceSettings& settings) const {
  const Weights& stage = weights(settings.stage);
  const Tape tape = trace(settings);
  const std::size_t count = stage.modules.size();

  std::vector<bool> holds_layers(count, false);
  holds_layers[0] = true;
  for (std::size_t i = count - 1; i > 0; --i)
    if (stage.modules[i].layer || holds_layers[i])
      holds_layers[index(stage.modules[i].parent)] = true;

  std::vector<LayerRow> rows{{.name = "(loss and other)"}};
  std::vector<std::size_t> row_of(count, 0);
  for (std::size_t i = 1; i < count; ++i) {
    const Module& module = stage.modules[i];
    if (holds_layers[i]) continue;
    row_of[i] = holds_layers[index(module.parent)] ? rows.size() : row_of[index(module.parent)];
    if (row_of[i] == rows.size()) rows.push_back({.name = module.name});
  }

  for (const Parameter& parameter : stage.parameters)
    rows[row_of[index(parameter.module)]].parameters += parameter.elements;
  std::vector<std::uint32_t> open{0};
  for (const Event& event : tape.forward) {
    if (event.action == Action::enter) open.push_back(event.subject);
    if (event.action == Action::exit) open.pop_back();
    if (event.action == Action::kernel)
      rows[row_of[open.back()]].forward_flops += tape.kernels[event.subject].kernel.flops;
    if (event.action != Action::alloc && event.action != Action::free) continue;
    const TapeTensor& tensor = tape.tensors[event.subject];
    if (!tensor.on_host)
      rows[row_of[index(tensor.module)]].saved_bytes +=
          event.action == Action::alloc ? tensor.bytes : -tensor.bytes;
  }
  std::rotate(rows.begin(), rows.begin() + 1, rows.end());
  return rows;
}

}  // namespace shardsim::model
