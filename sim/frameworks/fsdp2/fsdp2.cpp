// fully_shard. Source: torch/distributed/fsdp/_fully_shard in PyTorch 2.13; the functions named
// below are in _fsdp_param_group.py, _fsdp_collectives.py and _fsdp_state.py.
#include "sim/frameworks/fsdp2/fsdp2.hpp"

#include "sim/frameworks/fsdp/units.hpp"
#include "sim/job/gradients.hpp"
#include "sim/job/loader.hpp"
#include "sim/job/optimizer.hpp"

namespace shardsim::frameworks {
namespace {

/// FSDPParam
struct Param {
  Count shard_elements = 0;
  BufferId shard{};
  Slot whole;
  Slot upcast_gradient;  ///< Accumulated in `reduce_dtype` while reductions are skipped.
  Slot host_gradient;
};

/// FSDPParamGroup
struct Group {
  MeshAxis shard, replicate;
  Bytes kept_shard = 0;     ///< This rank's shards as they are stored.
  Bytes largest_shard = 0;  ///< Of one parameter, likewise.
  Slot flat;                ///< The all-gather's output, from its issue until it is released.
  Slot partial;             ///< Under an integer `reshard_after_forward`.
  Slot reduce_input, reduce_output, gradient;
  Cell gathering{}, has_gradient{};
  EventId gathered{}, copied_out{}, reduced{};
};

class Fsdp2 final : public FrameworkHooks {
 public:
  explicit Fsdp2(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        out_(stage.emit.out),
        offload_(stage.scenario.strategy.offload.params == Tier::cpu),
        gathers_once_(stage.scenario.strategy.pp > 1 && *stage.scenario.strategy.no_sync),
        host_(stage.options.pin_memory ? Space::pinned : Space::pageable),
        units_(stage, false, stage.behaviours.fsdp2_wraps_ends),
        gradients_(stage),
        params_(stage.parameters.size()),
        held_gather_(emit_.cell()),
        held_reduce_(emit_.cell()) {
    for (const Unit& unit : units_.all()) groups_.push_back(declare(unit));
    std::vector<OptimizedTensor> shards;
    shards.reserve(stage.trained.size());
    for (const ParamId id : stage.trained) {
      shards.push_back({params_[index(id)].shard_elements,
                        ceil_div(stage[id].rows, groups_[units_.of(id)].shard.size),
                        stage.dtypes.kept.of(stage[id]), stage.label(id, "")});
    }
    optimizer_.emplace(stage, std::move(shards), offload_ ? Tier::cpu : Tier::none);
  }

  // fully_shard moves its unit to the device and then shards it; meta tensors stay meta.
  void initialise() override {
    Loader loader(stage_);
    if (stage_.behaviours.fsdp2_holds_loaded_weights) loader.hold();
    for (const Unit& unit : units_.all()) {
      std::vector<BufferId> wholes;
      for (const ParamId id : unit.parameters) {
        if (loader.deferred()) {
          loader.place_scales(id);
        } else {
          wholes.push_back(loader.place(id, stage_.dtypes.kept));
        }
      }
      for (const ParamId id : unit.parameters) {
        const Buffer shard = emit_.buffer(params_[index(id)].shard);
        const BufferId unpinned = out_.alloc({shard.space == Space::pinned ? shard.bytes : 0,
                                              shard.label, shard.category, Space::pageable});
        out_.alloc(params_[index(id)].shard);
        out_.free(unpinned);
      }
      for (const BufferId whole : wholes) out_.free(whole);
    }
    loader.release_held();
  }

  void enter(ModuleId module, Visit visit, const Pass& /*pass*/) override {
    if (module == root_module && visit == Visit::forward) {  // _root_pre_forward
      wait_to_gather(out_.record(Stream::compute));
    }
    for (const int unit : units_.of(module)) {
      gather(unit);
      copy_out(unit, visit == Visit::forward);
      if (visit != Visit::recompute) prefetch_unit(unit, visit == Visit::backward);
    }
  }

  void exit(ModuleId module, Visit visit, const Pass& pass) override {
    for (const int unit : units_.of(module)) {
      if (visit == Visit::forward) post_forward(unit);
      if (visit == Visit::backward) post_backward(unit, pass);
    }
    if (module == root_module && visit == Visit::forward) release_held_gather();
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) override {
    gradients_.accumulate(parameter, tensor);
  }

  // _root_post_backward_final_callback
  void end(const Pass& pass) override {
    if (!pass.backward) return;
    for (int unit = 0; unit < std::ssize(groups_); ++unit) {
      if (emit_[groups_[unit].gathering] != 0) copy_out(unit, false);
      if (unsharded(unit)) post_backward(unit, pass);
    }
    out_.wait(Stream::compute, Stream::reduce);
    if (groups_.front().replicate.size > 1) out_.wait(Stream::compute, Stream::replicate);
    if (offload_ && pass.reduces) out_.sync(Stream::compute);
    for (const Group& group : groups_) emit_.drop(group.reduce_output);
    release_held_reduce();
  }

  bool unshard() override { return false; }

  void step() override {
    optimizer_->clip(stage_.mesh.shard(false));
    optimizer_->run();
    for (const Group& group : groups_) {
      emit_.drop(group.gradient);
      emit_[group.has_gradient] = 0;
    }
    for (const Param& param : params_) emit_.drop(param.host_gradient);
  }

  // get_model_state_dict calls full_tensor() on one parameter after another.
  void save(StateDict& state_dict) override {
    const auto add = [&](BufferId shard, ParamId id) {
      const MeshAxis& axis = groups_[units_.of(id)].shard;
      if (state_dict.settings().sharded) {
        state_dict.add_private(shard);
      } else {
        state_dict.gather(stage_.unsplit(id, emit_.buffer(shard).bytes * axis.size),
                          stage_.label(id, "full tensor"), axis);
      }
    };
    for (const ParamId id : stage_.parameters) {
      add(params_[index(id)].shard, id);
      // A tied weight is gathered for each of its names.
      if (stage_.tied(id) && !state_dict.settings().sharded) add(params_[index(id)].shard, id);
    }
    if (!state_dict.settings().optimizer) return;
    for (std::size_t i = 0; i < optimizer_->state().size(); ++i) {
      add(optimizer_->state()[i], stage_.trained[optimizer_->owner(i)]);
    }
  }

 private:
  /// _init_sharded_param: ceil(rows / N) rows on each rank.
  Group declare(const Unit& unit) {
    Group group{stage_.mesh.shard(unit.expert), stage_.mesh.replicate(unit.expert)};
    const Dtypes& dtypes = stage_.dtypes;
    const int ranks = group.shard.size;
    Bytes gathered = 0;
    for (const ParamId id : unit.parameters) {
      const model::Parameter& parameter = stage_[id];
      const Count slices = sharded_slices(parameter, ranks), own = ceil_div(slices, ranks);
      const auto shard_of = [&](const WeightDtypes& as) {
        if (slices != parameter.rows) return ceil_div(as.bytes(parameter), ranks);
        return ceil_div(as.bytes(parameter), slices) * own;
      };
      Param& param = params_[index(id)];
      param.shard_elements = parameter.elements / slices * own;
      param.shard = out_.declare({shard_of(dtypes.kept), stage_.label(id, "weight shard"),
                                  Category::parameters, offload_ ? host_ : Space::device});
      param.whole = emit_.slot({shard_of(dtypes.compute) * ranks,
                                stage_.label(id, "gathered weight"), Category::gathered});
      param.upcast_gradient = emit_.slot({parameter.elements * size_of(stage_.reduce_dtype(id)),
                                          stage_.label(id, "gradient"), Category::gradients});
      param.host_gradient = emit_.slot(
          {shard_of(dtypes.kept), stage_.label(id, "gradient shard"), Category::gradients, host_});
      group.kept_shard += shard_of(dtypes.kept);
      group.largest_shard = std::max(group.largest_shard, shard_of(dtypes.kept));
      gathered += emit_.bytes(param.whole);
    }
    Bytes reduced = 0;
    Bytes kept = 0;
    for (const ParamId id : unit.trained) {
      reduced += params_[index(id)].shard_elements * size_of(stage_.reduce_dtype(id));
      kept += emit_.buffer(params_[index(id)].shard).bytes;
    }
    const auto slot = [&](Bytes bytes, const char* name, Category category) {
      return emit_.slot({bytes, stage_.label(unit.module, name), category});
    };
    group.flat = slot(gathered, "all-gather output", Category::gathered);
    group.partial = slot(gathered / std::max(stage_.options.reshard_to, 1), "resharded weights",
                         Category::gathered);
    group.reduce_input = slot(reduced * ranks, "reduce-scatter input", Category::buffers);
    group.reduce_output = slot(reduced, "reduce-scatter output", Category::gradients);
    group.gradient = slot(kept, "gradient shard", Category::gradients);
    group.gathering = emit_.cell();
    group.has_gradient = emit_.cell();
    group.gathered = out_.event();
    group.copied_out = out_.event();
    group.reduced = out_.event();
    return group;
  }

  [[nodiscard]] const Unit& unit_at(int unit) const { return units_.all()[unit]; }
  [[nodiscard]] Label label(int unit, const char* name) const {
    return stage_.label(unit_at(unit).module, name);
  }
  [[nodiscard]] bool unsharded(int unit) const {
    return emit_.live(params_[index(unit_at(unit).parameters.front())].whole);
  }
  void run_hook(int unit) {
    out_.host_ops(stage_.host_work.fsdp2_hook +
                  stage_.host_work.fsdp2_parameter * std::ssize(unit_at(unit).parameters));
  }
  void wait_to_gather(EventId event) {
    out_.wait(Stream::stage, event);
    out_.wait(Stream::gather, event);
  }

  /// By itself FSDP2 looks one unit ahead, in backward only. Routing makes the host wait, so under
  /// expert parallelism torchtitan has each layer fetch all of the next (distributed/fsdp.py).
  void prefetch_unit(int unit, bool backward) {
    const auto next = [&](int of) {
      return backward ? units_.next_in_backward(of) : units_.next_in_forward(of);
    };
    const auto is_layer = [&](int of) {
      return stage_.weights.modules[index(unit_at(of).module)].layer;
    };
    if (backward && next(unit) >= 0) gather(next(unit));
    if (stage_.scenario.strategy.ep == 1 || !is_layer(unit)) return;
    int layers = 0;
    for (int ahead = next(unit); ahead >= 0; ahead = next(ahead)) {
      if (is_layer(ahead) && ++layers == 2) return;
      gather(ahead);
    }
  }

  // unshard, foreach_all_gather
  void gather(int unit) {
    const Group& group = groups_[unit];
    if (unsharded(unit) || emit_[group.gathering] != 0) return;
    emit_[group.gathering] = 1;
    if (group.shard.size == 1) return;
    run_hook(unit);
    if (emit_[held_gather_] == unit + 1) release_held_gather();
    const Bytes bytes = emit_.bytes(group.flat);
    MeshAxis axis = group.shard;
    BufferId input = no<BufferId>;
    if (emit_.live(group.partial)) {
      axis = stage_.mesh.data_block("reshard", stage_.options.reshard_to);
      out_.wait(Stream::stage, Stream::compute);
    } else {
      const bool casts = group.kept_shard != bytes / axis.size;
      if (offload_ || casts)
        input = out_.alloc({bytes / axis.size, label(unit, "all-gather input"), Category::gathered},
                           Stream::stage);
      if (offload_) {
        // Each parameter is cast as soon as it is uploaded.
        const BufferId uploaded = out_.alloc(
            {casts ? group.largest_shard : 0, label(unit, "uploaded shard"), Category::gathered},
            Stream::stage);
        emit_.upload(group.kept_shard, host_, label(unit, "upload weights"), Stream::stage);
        out_.free(uploaded);
      }
      if (casts)
        emit_.pointwise(group.kept_shard + bytes / axis.size, label(unit, "cast"), Stream::stage);
    }
    emit_.fill(group.flat, Stream::stage);
    out_.writes(group.flat.buffer, Stream::stage);
    emit_.pointwise(2 * bytes / axis.size, label(unit, "copy in"), Stream::stage);
    if (input != no<BufferId>) out_.free(input);
    out_.wait(Stream::gather, Stream::stage);
    out_.writes(group.flat.buffer, Stream::gather);
    emit_.collective({TransferKind::all_gather, bytes}, label(unit, "gather weights"), axis,
                     Stream::gather);
    out_.record(group.gathered, Stream::gather);
  }

  // wait_for_unshard. In forward the flat buffer is held until the next unit's copy-out, so that
  // the next gather can overlap this copy.
  void copy_out(int unit, bool forward) {
    const Group& group = groups_[unit];
    if (std::exchange(emit_[group.gathering], 0) == 0) return;
    run_hook(unit);
    const bool alone = group.shard.size == 1;
    if (alone && offload_) {
      emit_.upload(group.kept_shard, host_, label(unit, "upload weights"), Stream::compute);
    }
    if (!alone) {
      out_.wait(Stream::compute, group.gathered);
      out_.reads(group.flat.buffer, Stream::compute);
    }
    if (forward && stage_.scenario.behaviours.fsdp2_frees_before_copy_out) release_held_gather();
    for (const ParamId id : unit_at(unit).parameters) emit_.fill(params_[index(id)].whole);
    emit_.pointwise(2 * emit_.bytes(group.flat), label(unit, "copy out"));
    emit_.drop(group.partial);
    if (forward) release_held_gather();  // A local variable has held it so far.
    if (alone) return;
    out_.record(group.copied_out, Stream::compute);
    if (forward) {
      emit_[held_gather_] = unit + 1;
    } else {
      release_flat(group);
    }
  }

  void release_flat(const Group& group) {
    wait_to_gather(group.copied_out);
    emit_.drop(group.flat);
  }

  void release_held_gather() {
    if (const auto held = std::exchange(emit_[held_gather_], 0)) release_flat(groups_[held - 1]);
  }

  void release_held_reduce() {
    if (const auto held = std::exchange(emit_[held_reduce_], 0)) {
      out_.wait(Stream::compute, groups_[held - 1].reduced);
      emit_.drop(groups_[held - 1].reduce_input);
    }
  }

  void reshard(int unit) {
    run_hook(unit);
    for (const ParamId id : unit_at(unit).parameters) emit_.drop(params_[index(id)].whole);
  }

  void post_forward(int unit) {
    const Options& options = stage_.options;
    const Group& group = groups_[unit];
    const Sharding sharding = stage_.scenario.strategy.sharding;
    const bool usual =
        (sharding == Sharding::full || sharding == Sharding::hybrid) &&
        (unit_at(unit).module != root_module || stage_.behaviours.fsdp2_reshards_root) &&
        !gathers_once_;
    if (options.reshard_to == 1 || unit_at(unit).is_last) return;
    if (options.reshard_to == 0 && !options.reshard_after_forward.value_or(usual)) return;
    if (options.reshard_to > 1 && options.reshard_to < group.shard.size && !unit_at(unit).expert) {
      emit_.fill(group.partial);
      emit_.pointwise(2 * emit_.bytes(group.partial), label(unit, "reshard"));
    }
    reshard(unit);
  }

  void post_backward(int unit, const Pass& pass) {
    for (const ParamId id : unit_at(unit).trained) {
      const Slot fresh = gradients_[id];
      const Slot sum = params_[index(id)].upcast_gradient;
      const bool upcasts = !pass.reduces && emit_.bytes(sum) != emit_.bytes(fresh);
      if (!emit_.live(fresh) || !(upcasts || emit_.live(sum))) continue;
      emit_.fill(sum);
      emit_.pointwise(emit_.bytes(fresh) + 2 * emit_.bytes(sum),
                      stage_.label(id, "accumulate gradient"));
      emit_.drop(fresh);
    }
    if (pass.reduces || !gathers_once_) reshard(unit);
    if (!pass.reduces) return;
    release_held_reduce();
    if (!unit_at(unit).trained.empty()) reduce(unit);
  }

  // foreach_reduce
  void reduce(int unit) {
    const Group& group = groups_[unit];
    const std::vector<ParamId>& trained = unit_at(unit).trained;
    const auto drop_gradient = [&](ParamId id) {
      emit_.drop(gradients_[id]);
      emit_.drop(params_[index(id)].upcast_gradient);
    };
    run_hook(unit);
    const Bytes bytes = emit_.bytes(group.reduce_input);
    emit_.fill(group.reduce_input);
    out_.writes(group.reduce_input.buffer, Stream::compute);
    emit_.pointwise(bytes + emit_.bytes(group.flat) * stage_.elements(trained) /
                                stage_.elements(unit_at(unit).parameters),
                    label(unit, "copy in"));
    // A loop variable keeps the last gradient until the function returns.
    for (const ParamId id : trained) {
      if (id != trained.back() || group.shard.size == 1) drop_gradient(id);
    }

    Stream stream = Stream::reduce;
    out_.wait(stream, Stream::compute);
    emit_.fill(group.reduce_output, stream);
    out_.reads(group.reduce_input.buffer, stream);
    emit_.collective({TransferKind::reduce_scatter, bytes, true}, label(unit, "reduce gradients"),
                     group.shard, stream);
    out_.record(group.reduced, stream);
    emit_[held_reduce_] = unit + 1;
    if (group.replicate.size > 1) {
      stream = Stream::replicate;
      out_.wait(stream, Stream::reduce);
      emit_.collective({TransferKind::all_reduce, emit_.bytes(group.reduce_output), true},
                       label(unit, "reduce replicas"), group.replicate, stream);
    }
    keep_gradient(unit, stream);
    drop_gradient(trained.back());
  }

  /// Casts the reduced shard to the weights' dtype, and keeps, adds or offloads it.
  void keep_gradient(int unit, Stream stream) {
    const Group& group = groups_[unit];
    const Bytes bytes = emit_.bytes(group.gradient);
    const bool accumulates = std::exchange(emit_[group.has_gradient], 1) != 0;
    const bool casts = bytes != emit_.bytes(group.reduce_output);
    BufferId shard = group.reduce_output.buffer;
    if (casts) {
      shard = out_.alloc(emit_.buffer(group.gradient.buffer), stream);
      emit_.pointwise(bytes + emit_.bytes(group.reduce_output), label(unit, "cast"), stream);
    }
    // The all-reduce's buffer is held until backward ends.
    const bool held = group.replicate.size > 1;
    if (casts && !held) emit_.drop(group.reduce_output);

    if (offload_) {
      for (const ParamId id : unit_at(unit).trained) emit_.fill(params_[index(id)].host_gradient);
      emit_.download(bytes, accumulates ? Space::pageable : host_, label(unit, "offload gradients"),
                     stream);
      if (accumulates) {
        emit_.on_host(TransferKind::host_stream, 3 * bytes, label(unit, "accumulate gradient"));
      }
    } else if (accumulates) {
      emit_.pointwise(3 * bytes, label(unit, "accumulate gradient"), stream,
                      std::ssize(unit_at(unit).trained));
    } else {
      emit_.adopt(casts ? shard : emit_.take(group.reduce_output), group.gradient);
      return;
    }
    if (casts) out_.free(shard);
    if (!held) emit_.drop(group.reduce_output);
  }

  PipelineStage& stage_;
  Emitter& emit_;
  program::Builder& out_;
  bool offload_;
  /// Weights stay gathered for the whole step, as under torch.distributed.pipelining.
  bool gathers_once_;
  Space host_;
  Units units_;
  Gradients gradients_;
  std::vector<Param> params_;
  std::vector<Group> groups_;
  std::optional<OptimizerStep> optimizer_;
  Cell held_gather_, held_reduce_;  ///< One more than the unit whose buffer awaits release.
};

}  // namespace

// Rows, except that torchtitan shards experts by features when they are fewer than the ranks
// (distributed/fsdp.py).
Count sharded_slices(const model::Parameter& parameter, int ranks) {
  return parameter.expert && parameter.rows < ranks ? parameter.elements : parameter.rows;
}

std::unique_ptr<FrameworkHooks> wrap_fsdp2(PipelineStage& stage) {
  return std::make_unique<Fsdp2>(stage);
}

}  // namespace shardsim::frameworks
