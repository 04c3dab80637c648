#pragma once

#include <string>

#include "sim/study/advise/advise.hpp"

namespace shardsim::report {

/// "fails in backward (needs 93.1 GiB of GPU memory, has 79.3)"
std::string failure_words(const analysis::Summary& summary);

/// What `advise` prints.
std::string advice_report(const study::Advice& advice);

/// What a suggestion needs beside its diff; empty for nothing.
std::string patch_note(const importers::Patch& patch);

/// The few lines under the report of a `run` that fails, from a quick search.
std::string advice_digest(const study::Advice& advice);

}  // namespace shardsim::report
