// A graph file holds a program for each variant of its model, since Python code branches on the
// precision, the attention, a batch of one, and a length beyond a window. docs/tracing.md gives the
// format.
#pragma once

#include <string>
#include <vector>

#include "sim/model/model.hpp"

namespace shardsim::model {

bool is_traced_graph(const Value& document);
/// What the tracer guessed or left out.
std::vector<std::string> tracer_warnings(const Value& graph);

/// Their names in the file.
const char* precision_variant(bool half_weights, bool autocast);
const char* attention_variant(Attention attention);

/// The entry of `graphs` for a micro-batch. Throws InputError if the file has none.
const Value& choose_variant(const Value& graph, const Workload& workload,
                            const TraceSettings& settings);

/// The dtype in which forward finds most weights.
inline Dtype weight_dtype(const Workload& workload, const TraceSettings& settings) {
  return workload.lora ? settings.frozen : settings.trainable;
}

}  // namespace shardsim::model
