// Which libraries run the job: the scenario's `software` section.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "sim/base/library.hpp"
#include "sim/software/behaviours.hpp"

namespace shardsim {

/// The libraries whose versions matter, under their names on PyPI.
inline constexpr std::array<std::string_view, 6> library_names{
    "torch", "transformers", "deepspeed", "accelerate", "peft", "trl"};

/// Whose training loop runs. The first is a bare loop.
inline constexpr auto trainer_names = std::to_array<std::string_view>(
    {"none", "transformers", "trl", "llamafactory", "axolotl", "swift", "openrlhf", "verl",
     "torchtune", "torchtitan", "litgpt", "lightning", "megatron"});

struct Software {
  /// In the order of `library_names`, as they were written. Empty where none was.
  std::array<std::string, library_names.size()> versions;
  std::string date;  ///< "YYYY-MM", or empty.
  std::string trainer{trainer_names.front()};

  bool operator==(const Software&) const = default;
};

/// Gives each library without a version the release of `date`, or else the newest that we follow.
/// Returns a warning for each version, or date, that is newer than that.
std::vector<std::string> resolve_versions(Software& software, const Library& library);

/// What the resolved software does, from tables/behaviours.yaml.
Behaviours behaviours_of(const Software& software, const Library& library);

}  // namespace shardsim
