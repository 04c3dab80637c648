// What the fuzz targets share. InputError is the one way in which a reader may give up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sim/base/error.hpp"

namespace shardsim::fuzz {

/// Each target defines this.
void read(const std::string& text);

}  // namespace shardsim::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): one file of each executable includes this.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    shardsim::fuzz::read(std::string(data, data + size));
  } catch (const shardsim::InputError&) {
    return 0;
  }
  return 0;
}
