#pragma once

namespace shardsim {

/// The product's version, such as "0.1.0".
const char* version();

}  // namespace shardsim
