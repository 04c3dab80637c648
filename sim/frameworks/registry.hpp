// The list of frameworks.
#pragma once

#include <span>
#include <string>

#include "sim/job/framework_spec.hpp"

namespace shardsim::frameworks {

/// Every framework. Searches try them, and messages list them, in this order.
std::span<const FrameworkSpec* const> all();
/// Where `spec` stands in `all()`.
std::size_t position_of(const FrameworkSpec& spec);

/// The framework that `name` spells. Throws InputError.
const FrameworkSpec& named(const Value& name);

/// What a scenario that names no framework runs under: plain PyTorch on one GPU, otherwise DDP.
const FrameworkSpec& default_for(int world_size);

/// The names of the frameworks whose traits pass `test`, as in "fsdp1, fsdp2 and deepspeed".
std::string names_where(bool (*test)(const Traits&), std::string_view conjunction = "and");

/// Gives `scenario` its framework if it names none, refuses settings that need a different one,
/// and resolves its defaults as `job::resolve_defaults` does.
Scenario resolve(Scenario scenario, const job::Platform& platform);

}  // namespace shardsim::frameworks
