#include "sim/frameworks/registry.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/job/resolve_defaults.hpp"
#include "sim/scenario/keys.hpp"

// Declares a spec that its framework's file defines, and gives its address, so that a framework
// needs no header.
#define SHARDSIM_SPEC(spec)          \
  [] {                               \
    extern const FrameworkSpec spec; \
    return &(spec);                  \
  }()

namespace shardsim::frameworks {

std::span<const FrameworkSpec* const> all() {
  static const std::array specs{
      SHARDSIM_SPEC(single_spec),      //
      SHARDSIM_SPEC(ddp_spec),         //
      SHARDSIM_SPEC(fsdp1_spec),       //
      SHARDSIM_SPEC(fsdp2_spec),       //
      SHARDSIM_SPEC(deepspeed_spec),   //
      SHARDSIM_SPEC(megatron_spec),    //
      SHARDSIM_SPEC(replicas_spec),    //
      SHARDSIM_SPEC(device_map_spec),  //
  };
  return specs;
}

std::size_t position_of(const FrameworkSpec& spec) {
  return static_cast<std::size_t>(std::find(all().begin(), all().end(), &spec) - all().begin());
}

const FrameworkSpec& named(const Value& name) {
  std::vector<std::string_view> names;
  names.reserve(all().size());
  for (const FrameworkSpec* spec : all()) names.push_back(spec->name);
  return *all()[name.as_choice(names)];
}

const FrameworkSpec& default_for(int world_size) {
  return world_size == 1 ? *SHARDSIM_SPEC(single_spec) : *SHARDSIM_SPEC(ddp_spec);
}

std::string names_where(bool (*test)(const Traits&), std::string_view conjunction) {
  std::vector<std::string_view> names;
  for (const FrameworkSpec* spec : all()) {
    if (test(spec->traits)) names.push_back(spec->name);
  }
  if (names.size() < 2) return joined(names);
  return fmt::format("{} {} {}", joined({names.begin(), names.end() - 1}), conjunction,
                     names.back());
}

namespace {

void check_supported(const Scenario& scenario, int world_size) {
  const Strategy& strategy = scenario.strategy;
  const Traits& traits = traits_of(strategy);
  if (traits.ranks == Ranks::one && world_size > 1) {
    throw InputError(scenario.where(keys::framework),
                     "{} runs on one GPU, but the cluster has {}; set cluster.world_size to 1 or "
                     "use {}",
                     strategy.framework->name, world_size, default_for(world_size).name);
  }
  for (const auto& [key, size] : {std::pair{keys::tp, strategy.tp},
                                  {keys::cp, strategy.cp},
                                  {keys::pp, strategy.pp},
                                  {keys::ep, strategy.ep}}) {
    if (size == 1 || traits.model_parallel) continue;
    throw InputError(scenario.where(key),
                     "{}={} needs a framework with model parallelism; set strategy.framework to {}",
                     key.substr(key.find('.') + 1), size,
                     names_where([](const Traits& other) { return other.model_parallel; }, "or"));
  }
  const Offload& offload = strategy.offload;
  if (!traits.offloads && (offload.params != Tier::none || offload.optimizer != Tier::none)) {
    throw InputError(
        scenario.where(offload.params != Tier::none ? keys::offload_params
                                                    : keys::offload_optimizer),
        "only {} offload parameters or the optimizer; set strategy.framework to one of them",
        names_where([](const Traits& other) { return other.offloads; }));
  }
}

}  // namespace

Scenario resolve(Scenario scenario, const job::Platform& platform) {
  if (scenario.strategy.framework == nullptr) {
    scenario.strategy.framework = &default_for(platform.world_size);
  }
  check_supported(scenario, platform.world_size);
  return job::resolve_defaults(std::move(scenario), platform);
}

}  // namespace shardsim::frameworks
