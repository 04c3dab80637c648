// A sweep's scenario packed with the files that it names, for workers on other machines.
#pragma once

#include "sim/input/library.hpp"
#include "sim/study/sweep/sweep.hpp"

namespace shardsim::python {

/// A mapping of `base`, the sweep's scenario, and `files`, the documents behind its paths.
Value pack(const study::Sweep& sweep, const Library& library);

/// Reads no file that a parcel's `files` hold.
class PackedLibrary : public input::StandardLibrary {
 public:
  explicit PackedLibrary(Value files) : files_(std::move(files)) {}

  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override;

 private:
  Value files_;
};

}  // namespace shardsim::python
