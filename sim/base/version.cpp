#include "sim/base/version.hpp"

namespace shardsim {

const char* version() { return SHARDSIM_VERSION; }

}  // namespace shardsim
