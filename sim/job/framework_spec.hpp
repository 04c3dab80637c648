// Everything that the rest of the simulator knows about a framework. Each framework fills in one
// FrameworkSpec under sim/frameworks, and other folders ask the spec what the framework does; they
// never ask which one it is. The smallest spec is a name and the hooks:
//
//   extern const FrameworkSpec single_spec{
//       .name = "single", .traits = {.ranks = Ranks::one}, .wrap = wrap_single};
//
// Every function but `wrap` may be left null. docs/architecture.md shows how to add a framework.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/work.hpp"
#include "sim/job/parallel_layout.hpp"
#include "sim/job/platform.hpp"

namespace shardsim {

class KeyVisitor;
namespace model {
class Model;
}
namespace job {
class FrameworkHooks;
class PipelineStage;
}  // namespace job

enum class Ranks : std::uint8_t {
  one,          ///< The job is one process on one GPU.
  one_process,  ///< The job is one process, which uses the GPUs of a node in turn.
  independent,  ///< There is a process on each GPU, and they never communicate.
  cooperating
};

/// How the framework gets 16-bit arithmetic under `bf16-mixed` and `fp16-mixed`.
enum class MixedPrecision : std::uint8_t {
  autocast,            ///< The weights stay in fp32, and each operator casts its own.
  cast_when_gathered,  ///< The shards stay in fp32, and are cast as they are gathered.
  cast_with_masters    ///< The module is cast once, and the optimizer keeps fp32 master copies.
};

/// What a framework can do. These also decide which of the general `strategy` keys apply to it.
struct Traits {
  Ranks ranks = Ranks::cooperating;
  MixedPrecision mixed_precision = MixedPrecision::autocast;
  bool shards_units = false;       ///< It gathers the units of `wrap`, as `sharding` says.
  int max_zero_stage = 0;          ///< Above 0, it reads `zero_stage`.
  bool offloads = false;           ///< Parameters or optimizer state can leave the GPU.
  bool optional_pinning = false;   ///< It reads `pin_memory`.
  bool model_parallel = false;     ///< It composes with `tp`, `pp`, `cp` and `ep`.
  bool sequence_parallel = false;  ///< Advice may turn `sequence_parallel` on.
  /// It brings its own layers, so a rank builds only its part of the model, and a move to or from
  /// this framework means rewriting the model.
  bool own_model_code = false;
  bool places_whole_model = false;   ///< A model on the host goes whole to the GPU to be sharded.
  bool permanent_gradients = false;  ///< The gradients' buffer lives for the whole job.
  bool fused_adam = false;           ///< Its Adam is fused unless the scenario says otherwise.

  [[nodiscard]] bool shards_weights(int zero_stage) const {
    return shards_units || zero_stage == 3;
  }
  [[nodiscard]] bool casts_model() const {
    return mixed_precision == MixedPrecision::cast_with_masters;
  }
};

// ------------------------------------------------------------------------------------- advice

/// What a change does to the step time. A search resorts to changes in this order.
enum class Slowdown : std::uint8_t { none, slower, last_resort };

/// What advice wants from a change.
enum class Goal : std::uint8_t {
  less_waste,  ///< Memory saved at no cost in time.
  less_gpu_memory,
  less_host_memory,
  more_overlap  ///< Of communication or copies with compute.
};

/// A change to the framework's own options that advice may try.
struct Remedy {
  Goal goal{};
  bool applies = false;  ///< Whether it would change anything in this job.
  std::string words;     ///< As in "use a smaller gradient bucket".
  Value::Map set;        ///< Dotted keys and their values.
  Slowdown slowdown = Slowdown::none;
};

/// The job for which a search wants layouts.
struct LayoutQuery {
  ParallelLayout own;  ///< The job's present layout.
  bool trains = false;
  bool freezes = false;  ///< It has LoRA adapters or quantised weights.
  int world_size = 1, nodes = 1, gpus_per_node = 1;
};

/// The order in which searches try layouts: the simpler and the faster first.
enum class Preference : std::uint8_t {
  replicated,
  sharded,
  model_parallel,
  offloaded,
  offloaded_without_cpu_optimizer,
  on_disk
};

struct OfferedLayout {
  ParallelLayout layout;  ///< The search fills in `framework`.
  Preference preference{};
  bool with_pipelines = false;  ///< It is worth trying at each pipeline depth too.
};

/// What `advise` and `plan` try under a framework.
struct Advisor {
  /// The layouts that keep the model in one piece.
  std::vector<OfferedLayout> (*layouts)(const LayoutQuery&) = nullptr;
  /// The framework's version of `sizes`, of which only `tp`, `cp` and `ep` are set.
  std::optional<OfferedLayout> (*split_layout)(const LayoutQuery&, ParallelLayout sizes) = nullptr;
  /// Options that nobody would run the layout without.
  Value::Map (*usual_options)(const ParallelLayout&) = nullptr;
  std::vector<Remedy> (*remedies)(const Scenario&, const job::Platform&) = nullptr;
};

/// How reports and advice speak of a framework.
struct Wording {
  std::string_view title;          ///< As in "switch to FSDP2".
  std::string_view how_to_choose;  ///< What a user writes to run under it.
  std::string_view package;        ///< Its name on PyPI, unless it is part of PyTorch.
  /// Replaces `title` where the layout has a name of its own, such as "ZeRO-3".
  std::string (*layout_title)(const ParallelLayout&) = nullptr;
  /// What follows the framework's name in a report's heading, such as " ZeRO-3".
  std::string (*stage_suffix)(int zero_stage) = nullptr;
  /// The advice to change to this stage.
  std::string (*stage_change)(int zero_stage) = nullptr;
  /// The start of a sentence that explains why an allocation of `wanted` failed, or "".
  const char* (*oom_reason)(const Scenario&, Phase, Category wanted) = nullptr;
};

// --------------------------------------------------------------------------------------- spec

/// One word for a framework and some settings, as in `strategy: deepspeed_stage_3`. The names are
/// Lightning 2.6's, from `register_strategies` in pytorch/strategies/.
struct NamedStrategy {
  std::string name;
  std::vector<std::pair<std::string_view, std::string_view>> settings;  ///< Keys and values.
};

struct PlacedModules {
  std::string first, last;  ///< Their names.
  std::optional<int> gpu;   ///< None: the host.
  Bytes bytes = 0;
};

struct FrameworkSpec {
  std::string_view name;  ///< The value of `strategy.framework`.
  Traits traits;
  /// Visits the rows of its own `strategy.options`. `chosen` says whether the job runs under it.
  void (*declare_keys)(Strategy&, bool chosen, KeyVisitor&) = nullptr;
  std::vector<NamedStrategy> (*named_strategies)() = nullptr;
  void (*set_behaviours)(const Scenario&, Behaviours&) = nullptr;
  /// Fills in the defaults that are its own, and throws InputError for what it would reject.
  void (*resolve_defaults)(Scenario&, const job::Platform&) = nullptr;
  /// Adds warnings about a resolved scenario, once its model is built.
  void (*warn)(Scenario&, const model::Model&, const job::Platform&) = nullptr;
  /// Changes the job's resolved strategy to the one that a reference or a teacher gets.
  void (*place_frozen)(Scenario&) = nullptr;
  /// Where a framework puts whole modules on devices: each run of them that shares one.
  std::vector<PlacedModules> (*placement)(const Scenario&, const model::Model&,
                                          const job::Platform&) = nullptr;
  /// Makes the hooks that the driver calls as it runs one pipeline stage.
  std::unique_ptr<job::FrameworkHooks> (*wrap)(job::PipelineStage&) = nullptr;
  Advisor advisor;
  Wording wording;
};

/// The traits of a resolved strategy's or a layout's framework.
template <typename HasFramework>
const Traits& traits_of(const HasFramework& settings) {
  ensure(settings.framework != nullptr, "the framework is resolved before it is asked");
  return settings.framework->traits;
}

/// The replicas that each take their own micro-batches.
inline int replicas_of(const ParallelLayout& layout, int world_size) {
  if (layout.framework != nullptr && traits_of(layout).ranks == Ranks::one_process) return 1;
  return world_size / (layout.tp * layout.pp * layout.cp);
}

}  // namespace shardsim
