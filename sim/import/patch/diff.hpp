#pragma once

#include <optional>
#include <string>

namespace shardsim::importers {

/// The unified diff that turns the file at `path` from the text `before`, as it was decoded, into
/// `after`. Without `before` the file is new. Lines that stay are the file's own bytes, and new
/// ones get its line ends, so that `patch` accepts it. Throws InputError.
std::string unified_diff(const std::string& path, const std::optional<std::string>& before,
                         const std::string& after);

}  // namespace shardsim::importers
