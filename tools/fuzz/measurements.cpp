// nccl-tests output, a table of timings, or reference cases.
#include "sim/input/measurements.hpp"

#include "sim/input/file.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/presets_only.hpp"

void shardsim::fuzz::read(const std::string& text) {
  const std::string decoded = input::decode_text(text, {});
  if (decoded.starts_with('#')) {
    input::parse_nccl_tests(decoded, "text");
  } else if (!decoded.starts_with('{')) {
    input::parse_timings(decoded, "text");
  } else if (decoded.find_first_of("/\\") ==
             std::string::npos) {  // A case may name files to import.
    input::parse_cases(decoded, "text", PresetsOnly());
  }
}
