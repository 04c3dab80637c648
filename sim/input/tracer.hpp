// Runs the tracer of the Python package. A request is as tracing/request.py describes it.
#pragma once

#include <string>

#include "sim/base/value.hpp"

namespace shardsim::input {

/// Writes the graph to `path`. Throws InputError, whose message starts with the text `subject` and
/// is laid at its place.
void run_tracer(const Value& request, const std::string& path, const Value& subject);

/// The same through a folder of earlier results, `$XDG_CACHE_HOME/shardsim/graphs`.
Value cached_trace(const Value& request, const Value& subject);

}  // namespace shardsim::input
