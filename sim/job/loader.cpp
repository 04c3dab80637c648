#include "sim/job/loader.hpp"

#include <deque>

#include "sim/job/framework_spec.hpp"

namespace shardsim::job {
namespace {

/// A script builds the whole model and then splits it, unless the framework builds only each rank's
/// part.
double surplus_of(const PipelineStage& stage) {
  const Strategy& strategy = stage.scenario.strategy;
  const Count own = stage.elements(stage.parameters);
  const bool splits = strategy.tp > 1 || strategy.pp > 1 || strategy.ep > 1;
  if (!splits || !stage.first_on_rank || traits_of(strategy).own_model_code || own == 0) return 0;
  return static_cast<double>(stage.weights.model_elements) / static_cast<double>(own) - 1;
}

/// A layer graph, or a traced module of the user's own, is built with random weights.
bool has_checkpoint(const Scenario& scenario) {
  const Value& model = scenario.model.document;
  return model.find("model_type") != nullptr || model.find("_class_name") != nullptr;
}

/// ZeRO-3 gives no rank but the first any whole weights.
bool followers_fill_weights(const PipelineStage& stage) {
  const Strategy& strategy = stage.scenario.strategy;
  return strategy.init == Init::rank0 && stage.behaviours.followers_fill_weights &&
         traits_of(strategy).shards_units && stage.platform.world_size > 1;
}

}  // namespace

Bytes checkpoint_bytes(const Scenario& scenario, Count parameters) {
  const Strategy& strategy = scenario.strategy;
  if (strategy.init == Init::sharded || !has_checkpoint(scenario)) return 0;
  return parameters * size_of(*strategy.checkpoint_dtype);
}

// transformers loads on the first rank of each node. Charging each rank an equal share gives the
// node the same total and keeps its ranks alike.
Loader::Loader(PipelineStage& stage)
    : stage_(stage),
      init_(stage.scenario.strategy.init),
      dtypes_(stage.dtypes.loaded),
      sharers_(init_ == Init::rank0 && !followers_fill_weights(stage)
                   ? std::min(stage.platform.gpus_per_node, stage.platform.world_size)
                   : 1),
      where_(stage.parameters.size()) {
  program::Builder& out = stage.emit.out;
  // Weights that other tensor, expert or pipeline ranks keep, for each byte that this one does.
  const double surplus = deferred() ? 0 : surplus_of(stage);
  std::vector<BufferId> others;
  const auto load_others = [&](Space space) {
    for (const ParamId id : stage.parameters) {
      const auto bytes = static_cast<double>(space == Space::device ? dtypes_.bytes(stage[id])
                                                                    : private_bytes(id, dtypes_));
      others.push_back(out.alloc({static_cast<Bytes>(surplus * bytes),
                                  unscoped("other ranks' weight"), Category::parameters, space}));
    }
  };
  if (surplus > 0) load_others(Space::pageable);
  if (!deferred()) {
    for (const ParamId id : stage.parameters) {
      where_[index(id)] = out.alloc({private_bytes(id, dtypes_), stage.label(id, "loaded weight"),
                                     Category::parameters, Space::pageable});
    }
  }
  if (init_ == Init::device) {
    if (surplus > 0) load_others(Space::device);
    for (const ParamId id : stage.parameters) {
      where_[index(id)] = to_device(id, stage.dtypes.loaded.bytes(stage[id]));
    }
  }
  for (const BufferId weight : others) out.free(weight);
  for (const model::ModuleBuffer& buffer : stage.weights.buffers) {
    out.alloc({buffer.bytes, stage.label(buffer.module, "buffer"), Category::buffers});
  }
}

// from_pretrained leaves a weight in the mapped file unless it has to convert it.
Bytes Loader::private_bytes(ParamId id, const WeightDtypes& dtypes) const {
  const model::Parameter& parameter = stage_[id];
  const Dtype stored = *stage_.scenario.strategy.checkpoint_dtype;
  const bool is_mapped = stage_.behaviours.maps_checkpoint && has_checkpoint(stage_.scenario) &&
                         !parameter.adapter && !followers_fill_weights(stage_) &&
                         stage_.dtypes.loaded.of(parameter) == stored &&
                         dtypes.of(parameter) == stored;
  return is_mapped ? 0 : ceil_div(dtypes.bytes(parameter), sharers_);
}

void Loader::cast_all(const WeightDtypes& dtypes) {
  if (deferred()) return;
  for (const ParamId id : stage_.parameters) {
    if (dtypes.of(stage_[id]) == dtypes_.of(stage_[id]) || stage_[id].quantized_bytes > 0) continue;
    BufferId& weight = where_[index(id)];
    Buffer cast = stage_.emit.buffer(weight);
    cast.bytes = init_ == Init::device ? dtypes.bytes(stage_[id]) : private_bytes(id, dtypes);
    const BufferId old = std::exchange(weight, stage_.emit.out.alloc(cast));
    stage_.emit.out.free(old);
  }
  dtypes_ = dtypes;
}

BufferId Loader::to_device(ParamId id, Bytes bytes) {
  Emitter& emit = stage_.emit;
  const Label label = stage_.label(id, "weight");
  const BufferId weight = emit.out.alloc({bytes, label, Category::parameters});
  if (deferred()) return weight;
  emit.upload(bytes / sharers_, Space::pageable, label, Stream::compute);
  held_.push_back(where_[index(id)]);
  if (!holds_) release_held();
  return weight;
}

void Loader::release_held() {
  for (const BufferId weight : std::exchange(held_, {})) stage_.emit.out.free(weight);
}

void Loader::place_scales(ParamId id) {
  const Bytes bytes = stage_[id].quantization_state;
  if (bytes == 0) return;
  stage_.emit.out.alloc({bytes, stage_.label(id, "quantisation scales"), Category::parameters});
}

BufferId Loader::place(ParamId id, const WeightDtypes& dtypes) {
  Emitter& emit = stage_.emit;
  place_scales(id);
  const Bytes bytes = dtypes.bytes(stage_[id]);
  if (init_ != Init::device) return to_device(id, bytes);  // Any cast was made on the host.
  const BufferId loaded = where_[index(id)];
  if (emit.buffer(loaded).bytes == bytes) return loaded;
  return emit.convert(loaded, {bytes, stage_.label(id, "weight"), Category::parameters});
}

std::vector<BufferId> Loader::place_all() {
  std::vector<BufferId> weights;
  weights.reserve(stage_.parameters.size());
  for (const ParamId id : stage_.parameters) weights.push_back(place(id, stage_.dtypes.kept));
  return weights;
}

void broadcast_coalesced(PipelineStage& stage, const std::vector<BufferId>& tensors) {
  Emitter& emit = stage.emit;
  const MeshAxis axis = stage.mesh.data();
  if (axis.size == 1) return;
  std::deque<BufferId> in_flight;
  Bytes chunk = 0;
  int members = 0;
  for (const BufferId tensor : tensors) {
    chunk += emit.buffer(tensor).bytes;
    ++members;
    if (chunk < 250 * MiB && tensor != tensors.back()) continue;
    if (in_flight.size() == 2) {
      emit.out.free(in_flight.front());
      in_flight.pop_front();
    }
    // Flattening a single tensor gives a view of it.
    in_flight.push_back(
        emit.out.alloc({members > 1 ? chunk : 0, unscoped("broadcast chunk"), Category::buffers}));
    emit.collective({TransferKind::broadcast, chunk}, unscoped("broadcast weights"), axis,
                    Stream::compute);
    chunk = members = 0;
  }
  for (const BufferId buffer : in_flight) emit.out.free(buffer);
}

}  // namespace shardsim::job
