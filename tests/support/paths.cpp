#include "tests/support/paths.hpp"

#include <cstdio>
#include <filesystem>

namespace shardsim::test {

std::string source_path(const std::string& relative) { return SHARDSIM_SOURCE_DIR "/" + relative; }

std::optional<std::string> shared_path(const std::string& relative) {
  std::string path = source_path("../shared/" + relative);
  if (std::filesystem::exists(path)) return path;
  std::printf("skipped: ../shared/%s is absent\n", relative.c_str());
  return std::nullopt;
}

}  // namespace shardsim::test
