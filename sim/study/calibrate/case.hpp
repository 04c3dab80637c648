// A scenario with what was measured of it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "sim/base/units.hpp"
#include "sim/base/value.hpp"

namespace shardsim::study {

struct Figure {
  std::string_view metric;  ///< Its key in a case.
  std::string_view path;    ///< In the summary.
  double unit = 1;          ///< Of the summary's in one of the case's.
};

inline constexpr auto figures =
    std::to_array<Figure>({{"step_time_s", "step_time_s"},
                           {"peak_allocated_gib", "peak_allocated_bytes", GiB},
                           {"peak_reserved_gib", "peak_reserved_bytes", GiB},
                           {"peak_device_gib", "peak_device_bytes", GiB},
                           {"host_peak_gib", "host_peak_bytes", GiB},
                           {"parameters", "parameters"},
                           {"trainable_parameters", "trainable_parameters"},
                           {"flops_per_step", "flops_per_step"},
                           {"activation_bytes", "activation_bytes"},
                           {"peak_tensor_bytes", "peak_tensor_bytes"},
                           {"job_peak_tensor_bytes", "peak_allocated_bytes"},
                           {"host_tensor_bytes", "host_tensor_bytes"},
                           {"all_gather_count", "transfers.all_gather.count"},
                           {"all_gather_bytes", "transfers.all_gather.bytes"},
                           {"reduce_scatter_bytes", "transfers.reduce_scatter.bytes"},
                           {"all_reduce_bytes", "transfers.all_reduce.bytes"},
                           {"to_device_bytes", "transfers.to_device.bytes"},
                           {"to_host_bytes", "transfers.to_host.bytes"},
                           {"oom_requested_bytes", "oom.requested_bytes"}});

struct Case {
  std::string id, family;
  Value scenario;  ///< Ready for `parse_scenario`.
  Value measured;
  std::vector<std::string> unknown_figures;  ///< Keys that were left out of `measured`.
};

/// A null was not measured. Throws InputError for a misspelt key, and for a time or a peak of zero.
void read_measured(const Value& measured, Case& into);
/// Names the figures that the cases hold and nothing predicts.
std::vector<std::string> warnings_of(const std::vector<Case>& cases);

}  // namespace shardsim::study
