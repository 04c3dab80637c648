#include "tools/fit/fits.hpp"
namespace shardsim::fit {
void fit_runs(const std::vector<std::string>&, const std::string&) {}
}  // namespace shardsim::fit
