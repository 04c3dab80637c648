#pragma once

#include <optional>
#include <string>

namespace shardsim::test {

/// A path inside the checkout.
std::string source_path(const std::string& relative);

/// A path inside `../shared`, the folder of other people's files. Where it is absent this reports
/// on standard output that the calling test is skipped, and gives nothing.
std::optional<std::string> shared_path(const std::string& relative);

}  // namespace shardsim::test
