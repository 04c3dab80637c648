// What an hour of a cluster costs. docs/studies.md describes the file.
#pragma once

#include <string>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::study {

class Prices {
 public:
  struct Rate {
    double per_hour = 1;
    bool by_node = false;  ///< A node is paid for whole, however many of its GPUs are used.
  };

  /// From a price file's contents; for null, an hour of a GPU costs one GPU-hour.
  explicit Prices(Value document);

  [[nodiscard]] const std::string& currency() const { return currency_; }
  /// Whether the file says that its prices are only examples.
  [[nodiscard]] bool are_examples() const { return examples_; }
  /// That of the first of `names` that has one. Throws InputError where none does.
  [[nodiscard]] Rate rate(const std::vector<std::string>& names) const;

 private:
  Value document_;
  std::string currency_ = "GPU-hours";
  bool examples_ = false;
  std::vector<std::pair<std::string, Rate>> rates_;
};

}  // namespace shardsim::study
