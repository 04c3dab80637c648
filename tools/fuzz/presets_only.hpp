#pragma once

#include "sim/input/library.hpp"

namespace shardsim::fuzz {

/// Keeps made-up paths away from the file system.
class PresetsOnly final : public input::StandardLibrary {
 public:
  [[nodiscard]] Value resolve(Shelf shelf, const Value& reference) const override {
    if (!reference.is_map() && !preset(shelf, reference.as_text())) {
      throw InputError(reference.where(), "no such preset");
    }
    return StandardLibrary::resolve(shelf, reference);
  }
};

}  // namespace shardsim::fuzz
