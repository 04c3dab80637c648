#include "sim/import/hardware/node_report.hpp"
#include "sim/input/file.hpp"
#include "sim/report/topology_yaml.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Exit import_topology(const Arguments& arguments) {
  const std::string path = arguments.text("FILE");
  const importers::ImportedTopology imported =
      importers::import_topology(input::read_text(path), input::source_name(path),
                                 arguments.value("--gpu"), arguments.library());
  print_warnings(imported.warnings);
  const std::string heading = fmt::format(
      "Imported from {}. Check the values below each ASSUMED.\n"
      "Host memory and disks are not limited until `node` has `host_memory` and `nvme`.",
      imported.tool);
  print(report::topology_yaml(imported.document, heading, imported.assumptions));
  return Exit::success;
}

}  // namespace

Command import_topology_command() {
  return {.name = "import-topology",
          .summary = "Print a topology file made from `nvidia-smi topo -m` or NCCL topology XML",
          .example =
              "nvidia-smi topo -m | shardsim import-topology - --gpu A100-SXM-80GB > my-node.yaml\n"
              "shardsim run --model llama-2-7b --cluster my-node.yaml",
          .options = {{"FILE", "", "The tool's output, or - for standard input", true},
                      {"--gpu", "NAME", "The node's GPU; guessed if left out"}},
          .run = import_topology};
}

}  // namespace shardsim::cli
