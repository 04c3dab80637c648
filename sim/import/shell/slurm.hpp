#pragma once

#include "sim/import/shell/shell.hpp"

namespace shardsim::importers {

/// Sets the variables that Slurm makes of the options of `#SBATCH` or `srun`, such as SLURM_NNODES
/// from `--nodes=2`. It stops at the first word that is no option.
void set_slurm_variables(const std::vector<std::string_view>& words, ShellVariables& variables);

}  // namespace shardsim::importers
