// Source: the manual page of sbatch, under "Output environment variables".
#include "sim/import/shell/slurm.hpp"

#include <array>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"

namespace shardsim::importers {
namespace {

constexpr auto slurm_options = std::to_array<std::pair<std::string_view, const char*>>({
    {"--nodes", "SLURM_NNODES"},
    {"--nodes", "SLURM_JOB_NUM_NODES"},
    {"-N", "SLURM_NNODES"},
    {"-N", "SLURM_JOB_NUM_NODES"},
    {"--gpus-per-node", "SLURM_GPUS_PER_NODE"},
    {"--gpus-per-node", "SLURM_GPUS_ON_NODE"},
    {"--gres", "SLURM_GPUS_ON_NODE"},
    {"--gpus", "SLURM_GPUS"},
    {"-G", "SLURM_GPUS"},
    {"--gpus-per-task", "SLURM_GPUS_PER_TASK"},
    {"--ntasks", "SLURM_NTASKS"},
    {"-n", "SLURM_NTASKS"},
    {"--ntasks-per-node", "SLURM_NTASKS_PER_NODE"},
    {"--cpus-per-task", "SLURM_CPUS_PER_TASK"},
    {"-c", "SLURM_CPUS_PER_TASK"},
    {"--mem", "SLURM_MEM_PER_NODE"},
});

std::optional<Count> slurm_count(const ShellVariables& variables, std::string_view name) {
  const auto found = variables.find(name);
  const auto count = found == variables.end() ? std::nullopt : parse_integer(found->second);
  return count && *count > 0 && *count < 1'000'000 ? count : std::nullopt;
}

/// A node's GPUs, where they are given for the whole job or for each task.
void derive_gpus_on_node(ShellVariables& variables) {
  const Count nodes = slurm_count(variables, "SLURM_NNODES").value_or(1);
  const Count tasks =
      slurm_count(variables, "SLURM_NTASKS_PER_NODE")
          .value_or(ceil_div(slurm_count(variables, "SLURM_NTASKS").value_or(1), nodes));
  if (const auto all = slurm_count(variables, "SLURM_GPUS")) {
    variables["SLURM_GPUS_ON_NODE"] = std::to_string(ceil_div(*all, nodes));
  } else if (const auto each = slurm_count(variables, "SLURM_GPUS_PER_TASK")) {
    variables["SLURM_GPUS_ON_NODE"] = std::to_string(*each * tasks);
  }
}

}  // namespace

void set_slurm_variables(const std::vector<std::string_view>& words, ShellVariables& variables) {
  for (std::size_t i = 0; i < words.size() && words[i].starts_with('-'); ++i) {
    const bool is_long = words[i].starts_with("--");
    const std::string_view option = words[i].substr(0, is_long ? words[i].find('=') : 2);
    std::string_view value = words[i].substr(option.size());
    if (value.starts_with('=')) value.remove_prefix(1);
    if (value.empty() && i + 1 < words.size() && !words[i + 1].starts_with('-')) value = words[++i];
    if (option == "--gres" && !value.starts_with("gpu")) continue;
    // As in gpu:a100:4, or the range of nodes 2-4.
    value = split(split(split(value, ',').front(), ':').back(), '-').back();
    if (option == "--gres" && !parse_integer(value)) value = "1";
    for (const auto& [name, variable] : slurm_options) {
      if (name == option && value.find('$') == std::string_view::npos) variables[variable] = value;
    }
  }
  derive_gpus_on_node(variables);
}

}  // namespace shardsim::importers
