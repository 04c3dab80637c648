#include "sim/import/hardware/node_report.hpp"

#include "sim/base/text.hpp"
#include "sim/input/library.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {

TEST_CASE("NICs far from the GPUs are for storage only while they are the fewer") {
  const auto warnings_for = [](const std::string& matrix) {
    const auto imported = importers::import_topology(matrix, "topo.txt", Value::text("L40S-48GB"),
                                                     input::standard_library());
    return joined({imported.warnings.begin(), imported.warnings.end()});
  };
  CHECK_THAT(warnings_for("GPU0 NIC0 NIC1\nGPU0 X PIX NODE\nNIC0 PIX X NODE\nNIC1 NODE NODE X\n"),
             mentions("(1) are left out"));
  CHECK_THAT(warnings_for("GPU0 NIC0 NIC1 NIC2\nGPU0 X PIX NODE NODE\nNIC0 PIX X NODE NODE\n"
                          "NIC1 NODE NODE X NODE\nNIC2 NODE NODE NODE X\n"),
             mentions("(2) are kept"));
}

}  // namespace shardsim::test
