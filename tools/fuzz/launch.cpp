// A launch command. Paths lose their folders, so that only the working directory is read.
#include <algorithm>

#include "sim/input/import/import.hpp"
#include "tools/fuzz/fuzz.hpp"
#include "tools/fuzz/translated.hpp"

void shardsim::fuzz::read(const std::string& text) {
  std::string command = text;
  std::replace(command.begin(), command.end(), '/', '_');
  parse_translated(input::translate({}, {}, Value::text(command)));
}
