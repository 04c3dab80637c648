// A pasted out-of-memory message.
#include "sim/input/oom_message.hpp"

#include "tools/fuzz/fuzz.hpp"

void shardsim::fuzz::read(const std::string& text) { input::parse_oom_message(text, {}); }
