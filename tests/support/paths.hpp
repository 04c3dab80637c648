#pragma once

#include <string>

namespace shardsim::test {

/// A path inside the checkout.
std::string source_path(const std::string& relative);

/// A path inside `../shared`, the folder of other people's files. Throws where the folder is
/// absent. A test that calls this needs the tag [shared], which makes CTest show it as skipped
/// there.
std::string shared_path(const std::string& relative);

}  // namespace shardsim::test
