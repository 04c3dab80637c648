// Traces of torch.profiler, plain or gzipped, from CUDA or ROCm. Only what the GPU did is kept,
// with the host's calls that tie it to a step and an operator.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"

namespace shardsim::importers {

/// Times are in microseconds.
struct Profile {
  struct Span {
    double start = 0, end = 0;
  };
  struct DeviceEvent : Span {
    enum class Kind : std::uint8_t { kernel, copy, fill } kind{};
    std::uint32_t name = 0;  ///< Into `names`.
    Bytes bytes = 0;
    Count group_size = 0;  ///< Of a collective; 0 where the trace does not say.
    double launched = 0;
    std::size_t thread = 0;  ///< That launched it.
  };
  /// A matmul or a collective, with the shapes that `record_shapes` gives.
  struct Operator : Span {
    std::string name, type;  ///< `type` is of the first input.
    std::vector<std::vector<Count>> shapes;
    std::size_t thread = 0;
  };

  std::string source;
  std::optional<Count> rank, world_size;
  Count process_groups = 1;
  std::vector<std::string> names;
  std::vector<DeviceEvent>
      events;               ///< By launch. Those launched before the trace began are left out.
  std::vector<Span> steps;  ///< On the host, in order; never none.
  std::vector<Operator> operators;  ///< By start.
  std::vector<std::string> warnings;
};

/// Whether the file starts as a trace does.
bool holds_profile(const std::string& path);

// These throw InputError.
Profile read_profile(const std::string& path);
Profile parse_profile(std::istream& json, const std::string& source);

}  // namespace shardsim::importers
