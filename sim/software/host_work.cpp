#include "sim/software/host_work.hpp"

namespace shardsim {

HostWork read_host_work(const Library& library) {
  const Value table = library.resolve(PresetKind::table, Value::text("host-work"));
  const auto count = [&](std::string_view name) { return table.at(name).as_count(0, 1'000'000); };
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
