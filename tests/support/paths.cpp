#include "tests/support/paths.hpp"

#include <filesystem>
#include <stdexcept>

namespace shardsim::test {

std::string source_path(const std::string& relative) { return SHARDSIM_SOURCE_DIR "/" + relative; }

std::string shared_path(const std::string& relative) {
  const std::string folder = source_path("../shared/");
  if (!std::filesystem::exists(folder)) throw std::runtime_error("../shared is absent");
  return folder + relative;
}

}  // namespace shardsim::test
