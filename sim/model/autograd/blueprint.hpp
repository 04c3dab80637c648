// The nn.Module tree of the whole model, as its constructors register it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/model/autograd/shape.hpp"
#include "sim/model/model.hpp"
#include "sim/model/quantization.hpp"

namespace shardsim::model {

/// The variant of a layer that resembles no other, or that changes the shape of its input.
inline constexpr int unique_layer = -1;

/// Whether `part` is one or more whole components of a dotted name, in any letter case.
bool has_components(std::string_view name, std::string_view part);

struct ModuleSpec {
  Module module;
  int layer = -1;  ///< The number of the layer that it is, or is in.
  ParamId borrowed = no<ParamId>;
  bool in_tower = false;  ///< Part of an encoder of images or sound, in front of a language model.
  bool frozen = false;
};

struct ParameterSpec {
  Parameter parameter;
  Shape shape;      ///< On one rank.
  Count total = 0;  ///< Elements in the whole model; 0 for a repetition that only sharding needs.
  bool unused = false;   ///< PyTorch counts it as trainable, but it gets no gradient and no state.
  bool is_copy = false;  ///< The trained copy, under `lora.modules_to_save`, of the one before it.
};

struct LayerSpec {
  ModuleId module{};
  int variant = unique_layer;
  bool checkpointed = false;
};

struct Blueprint {
  explicit Blueprint(Scenario job);

  Scenario scenario;
  Quantization quantization;
  Facts facts;
  std::vector<ModuleSpec> modules;
  std::vector<ParameterSpec> parameters;
  std::vector<ModuleBuffer> buffers;
  std::vector<LayerSpec> layers;
  int tower_layers = 0;  ///< The first of `layers`. A pipeline keeps them in its first stage.
  std::vector<bool> lora_target_found, saved_module_found;
  /// False where layers pass on more than one tensor that has a gradient.
  bool can_pipeline = true;

  /// Whether the layers are Megatron Core's instead of transformers'.
  [[nodiscard]] bool megatron_core() const {
    return scenario.behaviours.model_code == ModelCode::megatron_core;
  }
};

/// A module under construction. Forward code keeps only its `id()`.
class Scope {
 public:
  Scope(Blueprint& blueprint, ModuleId id) : blueprint_(&blueprint), id_(id) {}

  /// `name` may be dotted: a ModuleList is never called, so it needs no module of its own.
  [[nodiscard]] Scope child(std::string_view name) const;
  /// A unit of checkpointing, wrapping and pipelining, to be run by `run_layer` once, in the order
  /// of registration. Neighbours of one `variant` (from 0) promise to be alike in everything and to
  /// return the shape that they take, which lets one be traced for many.
  [[nodiscard]] Scope layer(std::string_view name, int variant) const;

  /// An encoder of images or sound, or what joins it to the language model. It is whole on every
  /// tensor rank, and is registered before the language model.
  [[nodiscard]] Scope tower(std::string_view name, bool frozen) const;
  [[nodiscard]] bool in_tower() const { return blueprint_->modules[index(id_)].in_tower; }
  [[nodiscard]] bool frozen() const { return blueprint_->modules[index(id_)].frozen; }

  /// Whether `lora.modules_to_save` names this module or one above it.
  [[nodiscard]] bool is_saved() const;

  /// Whole on every rank; frozen under LoRA. (`Linear` and `Embedding` split theirs.)
  ParamId parameter(std::string_view name, const Shape& shape) const;
  /// `shape` is one rank's part of `total` elements.
  ParamId parameter(std::string_view name, const Shape& shape, Count total) const;
  /// Marks the parameters from `first` on as ones that no gradient reaches.
  void leave_unused(ParamId first) const;
  /// The same from the first parameter of a module on.
  void leave_unused(ModuleId first) const;
  /// Forward reads a parameter that another module registered.
  void borrow(ParamId parameter) const;
  void buffer(Bytes bytes) const;

  /// One tensor-parallel rank's part of `count`, in whole `unit`s and at least one of them.
  [[nodiscard]] Count local(Count count, Count unit = 1) const;
  /// The head to build: the workload's, or else `usual`. Recorded in the facts.
  Head choose_head(Head usual) const;

  /// The id that the next parameter will get.
  [[nodiscard]] ParamId next_parameter() const { return ParamId(blueprint_->parameters.size()); }
  [[nodiscard]] ModuleId id() const { return id_; }
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Blueprint& blueprint() const { return *blueprint_; }
  [[nodiscard]] const Scenario& scenario() const { return blueprint_->scenario; }
  [[nodiscard]] const Workload& workload() const { return scenario().workload; }
  /// The architecture fills in its name and sizes, `takes_tokens`, `input_shape` and warnings.
  /// With `heads` left at 0, tensor and context parallelism are refused.
  [[nodiscard]] Facts& facts() const { return blueprint_->facts; }

 private:
  Blueprint* blueprint_;
  ModuleId id_;
};

}  // namespace shardsim::model
