#include "sim/base/heap.hpp"

#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace shardsim {

void retain_freed_memory() {
#ifdef __GLIBC__
  constexpr int largest_on_heap = 4 << 20, most_retained = 64 << 20;
  mallopt(M_MMAP_THRESHOLD, largest_on_heap);
  mallopt(M_TRIM_THRESHOLD, most_retained);
#endif
}

}  // namespace shardsim
