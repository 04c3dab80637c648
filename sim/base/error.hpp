// Bad input throws InputError; a broken invariant fails `ensure`. Running out of simulated memory
// is neither: it is a result.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace shardsim {

/// Where a value came from.
struct Where {
  std::shared_ptr<const std::string> source;  ///< A path or a flag; null for a default.
  int line = 0;                               ///< From 1; 0 when there is none.
  std::string key;                            ///< Dotted, as in `workload.seq_len`.
  bool imported = false;                      ///< Translated from another tool's setting.
  bool is_default = false;  ///< From that tool's table of defaults, not from the user's file.

  /// "job.yaml:12: workload.seq_len", without the parts that are unknown.
  [[nodiscard]] std::string describe() const;
};

/// The message gives the value found and a remedy; the place is put in front of it.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  InputError(const Where& where, fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(locate(where, fmt::format(message, std::forward<Args>(args)...))) {}

 private:
  static std::string locate(const Where& where, const std::string& message);
};

[[noreturn]] void broken_invariant(const char* expectation);

/// Checked in every build: a wrong number is worse than a failure. Throws std::logic_error.
inline void ensure(bool holds, const char* expectation) {
  if (!holds) [[unlikely]]
    broken_invariant(expectation);
}

}  // namespace shardsim
