#pragma once

#include <map>
#include <mutex>

#include "sim/base/library.hpp"

namespace shardsim::input {

/// The built-in presets, files, and for models the local Hugging Face cache, the catalogue and the
/// tracer. It is cheap to make, and reads each file once in its lifetime, so that all the points of
/// a sweep see the same one.
class StandardLibrary : public Library {
 public:
  [[nodiscard]] std::vector<std::string> names(PresetKind kind) const override;
  [[nodiscard]] std::optional<Value> preset(PresetKind kind, std::string_view name) const override;
  [[nodiscard]] Value resolve(PresetKind kind, const Value& reference) const override;
  [[nodiscard]] Value traced(const Value& request, const Value& unknown) const override;

 private:
  [[nodiscard]] static Value read(PresetKind kind, const Value& reference, const std::string& path);

  mutable std::mutex mutex_;
  mutable std::map<std::string, Value> files_;
};

/// One that lasts as long as the process. A long-lived program makes its own for each request.
const Library& standard_library();

}  // namespace shardsim::input
