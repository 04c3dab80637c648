#pragma once

namespace shardsim {

/// Keeps freed memory for the next simulation, which would otherwise fault the same pages in again.
/// It acts on the whole process, so it is for an executable's `main` and not for the library.
void retain_freed_memory();

}  // namespace shardsim
