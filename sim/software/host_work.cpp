#include "sim/software/host_work.hpp"

#include <cmath>

namespace shardsim {

HostWork read_host_work(const Library& library) {
  const Value table = library.resolve(PresetKind::table, Value::text("host-work"));
  const double calls_per_operation = table.at("calls_per_operation").as_real(0.01, 1000);
  const auto count = [&](std::string_view name) {
    return static_cast<Count>(std::llround(table.at(name).as_real(0, 1e6) / calls_per_operation));
  };
  return {.micro_batch = count("micro_batch"),
          .step = count("step"),
          .optimizer_tensor = count("optimizer_tensor"),
          .fsdp1_hook = count("fsdp1_hook"),
          .fsdp1_parameter = count("fsdp1_parameter"),
          .fsdp2_hook = count("fsdp2_hook"),
          .fsdp2_parameter = count("fsdp2_parameter"),
          .zero_gradient = count("zero_gradient"),
          .zero3_hook = count("zero3_hook"),
          .zero3_gather = count("zero3_gather"),
          .zero3_parameter = count("zero3_parameter"),
          .megatron_gradient = count("megatron_gradient"),
          .process_bytes = table.at("process").as_bytes(),
          .library_bytes = table.at("libraries").as_bytes()};
}

}  // namespace shardsim
