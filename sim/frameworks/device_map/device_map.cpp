// from_pretrained(device_map="auto"): one process, with the layers spread over a node's GPUs and
// then the host. One GPU works at a time. Source: accelerate's big_modeling.py and hooks.py.
#include <algorithm>

#include "sim/frameworks/device_map/local_tape.hpp"
#include "sim/job/gradients.hpp"
#include "sim/job/loader.hpp"
#include "sim/job/optimizer.hpp"
#include "sim/model/model.hpp"

namespace shardsim::frameworks {
namespace {

class SpreadModel final : public FrameworkHooks {
 public:
  explicit SpreadModel(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        map_(auto_device_map(stage.scenario, stage.weights, stage.platform)),
        gradients_(stage) {
    std::vector<OptimizedTensor> tensors;
    for (const ParamId id : stage.parameters) {
      const Bytes bytes = is_own(id) ? stage.dtypes.kept.bytes(stage[id]) : 0;
      weights_.push_back(
          emit_.slot({bytes, stage.label(id, "weight"),
                      is_offloaded(id) ? Category::gathered : Category::parameters}));
    }
    for (const ParamId id : stage.trained) {
      if (!is_own(id)) continue;
      tensors.push_back({stage[id].elements, stage[id].rows, stage.dtypes.kept.of(stage[id]),
                         stage.label(id, "")});
    }
    optimizer_.emplace(stage, std::move(tensors));
  }

  void localise(model::Tape& tape) const override { keep_own_part(tape, map_, stage_.gpu); }
  bool unshard() override { return false; }

  // Each weight goes from the checkpoint straight to its device.
  void initialise() override {
    for (const ParamId id : stage_.parameters) {
      if (!is_own(id)) continue;
      const Slot weight = weights_[index(id)];
      if (is_offloaded(id)) {
        emit_.out.alloc({emit_.bytes(weight), stage_.label(id, "offloaded weight"),
                         Category::parameters, Space::pageable});
      } else {
        emit_.fill(weight);
      }
      if (const Bytes scales = stage_[id].quantization_state; scales > 0)
        emit_.out.alloc({scales, stage_.label(id, "quantisation scales"), Category::parameters});
    }
    for (const model::ModuleBuffer& buffer : stage_.weights.buffers) {
      if (map_.gpu_of(buffer.module).value_or(0) == stage_.gpu)
        emit_.out.alloc({buffer.bytes, stage_.label(buffer.module, "buffer"), Category::buffers});
    }
  }

  // AlignDevicesHook.pre_forward
  void enter(ModuleId module, Visit visit, const Pass& /*pass*/) override {
    if (visit == Visit::backward) return;
    for (const ParamId id : stage_.read_by(module)) {
      const Slot weight = weights_[index(id)];
      if (!is_own(id) || emit_.live(weight)) continue;
      emit_.fill(weight);
      emit_.upload(emit_.bytes(weight), Space::pageable, stage_.label(id, "upload weights"),
                   Stream::compute);
    }
  }

  // The hook drops a weight after its forward, but autograd holds it for backward.
  void exit(ModuleId module, Visit visit, const Pass& pass) override {
    const bool checkpoints =
        stage_.scenario.workload.checkpointing.kind == Checkpointing::Kind::full;
    if (visit == Visit::recompute || (visit == Visit::forward && pass.saves && !checkpoints))
      return;
    for (const ParamId id : stage_.read_by(module)) drop_if_offloaded(id);
  }

  void end(const Pass& pass) override {
    if (!pass.backward) return;
    for (const ParamId id : stage_.parameters) drop_if_offloaded(id);
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) override {
    // A weight outside every block has its gradient made wherever it is used.
    const bool is_here = is_own(parameter);
    if (is_here && emit_.buffer(tensor).bytes > 0) return gradients_.accumulate(parameter, tensor);
    emit_.out.free(tensor);
    if (is_here) emit_.fill(gradients_[parameter]);
  }

  void step() override {
    optimizer_->clip();
    optimizer_->run();
    gradients_.drop_all();
  }

  void save(StateDict& state_dict) override {
    for (const ParamId id : stage_.saved())
      if (is_own(id) && !is_offloaded(id)) state_dict.add_resident(weights_[index(id)].buffer);
    if (!state_dict.settings().optimizer) return;
    for (const BufferId state : optimizer_->state()) state_dict.add_resident(state);
  }

 private:
  [[nodiscard]] bool is_own(ParamId id) const {
    return map_.gpu_of(stage_[id].module).value_or(0) == stage_.gpu;
  }
  [[nodiscard]] bool is_offloaded(ParamId id) const {
    return map_.on_host(stage_[id].module) && !(stage_.training() && stage_[id].trainable);
  }
  void drop_if_offloaded(ParamId id) {
    if (is_offloaded(id)) emit_.drop(weights_[index(id)]);
  }

  PipelineStage& stage_;
  Emitter& emit_;
  DeviceMap map_;
  Gradients gradients_;
  std::vector<Slot> weights_;
  std::optional<OptimizerStep> optimizer_;
};

std::unique_ptr<FrameworkHooks> wrap_device_map(PipelineStage& stage) {
  return std::make_unique<SpreadModel>(stage);
}

void resolve_device_map(Scenario& scenario, const Platform& platform) {
  if (platform.world_size > platform.gpus_per_node)
    throw InputError(scenario.where(keys::framework),
                     "device_map runs in one process, and so on one node; set cluster.nodes to 1");
  if (const std::optional<Rollout>& rollout = scenario.workload.rollout;
      rollout && rollout->engine == RolloutEngine::vllm)
    throw InputError(scenario.where(keys::rollout_engine),
                     "vLLM needs a process on each GPU that it shares; use server or transformers");
  warn_if_idle(scenario, true, keys::init, "a framework that moves the model after loading it");
  scenario.strategy.init = Init::full;
}

std::vector<PlacedModules> device_map_placement(const Scenario& scenario, const model::Model& model,
                                                const Platform& platform) {
  const model::Weights& weights = model.weights(0);
  std::vector<PlacedModules> runs;
  for (const DeviceMap::Block& block : auto_device_map(scenario, weights, platform).blocks) {
    const std::string& name = weights.modules[index(block.module)].name;
    const auto gpu = block.device == DeviceMap::host ? std::nullopt : std::optional(block.device);
    if (runs.empty() || runs.back().gpu != gpu) runs.push_back({.first = name, .gpu = gpu});
    runs.back().last = name;
    runs.back().bytes += block.bytes;
  }
  return runs;
}

void warn_of_host_layers(Scenario& scenario, const model::Model& model, const Platform& platform) {
  const auto on_host = [](const PlacedModules& run) { return !run.gpu; };
  if (std::ranges::none_of(device_map_placement(scenario, model, platform), on_host)) return;
  const Quantize quantize = scenario.workload.quantize;
  if (quantize == Quantize::nf4 || quantize == Quantize::int8) {
    scenario.warnings.emplace_back(
        "device_map leaves some layers on the host, where bitsandbytes keeps them unquantised and "
        "only if llm_int8_enable_fp32_cpu_offload is set; they are simulated as quantised");
  } else if (trains(scenario)) {
    scenario.warnings.emplace_back(
        "device_map leaves some layers on the host, which accelerate supports only for inference; "
        "to train, quantise the model, or offload with FSDP or ZeRO-3");
  }
}

/// It is slower than replicas, but needs room for only one copy.
std::vector<OfferedLayout> device_map_layouts(const LayoutQuery& query) {
  if (query.trains || query.nodes > 1) return {};
  return {{{}, Preference::model_parallel}};
}

}  // namespace

extern const FrameworkSpec device_map_spec{
    .name = "device_map",
    .traits = {.ranks = Ranks::one_process},
    .resolve_defaults = resolve_device_map,
    .warn = warn_of_host_layers,
    .placement = device_map_placement,
    .wrap = wrap_device_map,
    .advisor = {.layouts = device_map_layouts},
    .wording = {.title = "a device map", .how_to_choose = "one process, with device_map=\"auto\""}};

}  // namespace shardsim::frameworks
