#include "sim/frameworks/deepspeed/zero3_coordinator.hpp"

#include <algorithm>

namespace shardsim::frameworks::deepspeed {
namespace {

constexpr int fetch_events_in_flight = 3;  // The host waits when more than two are pending.
constexpr int peft_wrappers = 2;  // Modules between the root and the model, each with its hooks.

/// `ds_numel`, which the budgets count. Packed weights pose as floats (bnb_4bit_quant_storage).
Count stored_elements(const PipelineStage& stage, ParamId id) {
  const Bytes packed = stage[id].quantized_bytes;
  return packed > 0 ? ceil_div(packed, size_of(stage.dtypes.compute.frozen)) : stage[id].elements;
}

}  // namespace

Coordinator::Coordinator(PipelineStage& stage, const Shards& shards)
    : stage_(stage),
      emit_(stage.emit),
      shards_(shards),
      options_(stage.options),
      blocking_(stage.behaviours.zero3_blocks_on_gathers),
      stream_(options_.overlap_comm ? Stream::stage : Stream::compute),
      throttle_(emit_, fetch_events_in_flight),
      traced_(emit_.cell()),
      following_(emit_.cell()),
      visit_(emit_.cell()),
      requested_(emit_.cell()),
      live_elements_(emit_.cell()),
      oldest_fetch_(emit_.cell()) {
  Count persistent = 0;  // mark_persistent_parameters
  for (const ParamId id : stage.parameters) {
    const Count elements = stored_elements(stage, id);
    const int ranks = stage.mesh.data(stage[id].expert).size;
    // NoGatherHandle: a lone rank's shard on the GPU is the parameter itself.
    const Bytes bytes = ranks == 1 && shards.tier(id) == Tier::none ? 0 : shards.bytes(id) * ranks;
    Param& param = params_.emplace_back(
        Param{emit_.slot({bytes, stage.label(id, "gathered weight"), Category::gathered}),
              emit_.slot({ceil_div(bytes, options_.zero_hpz_partition_size),
                          stage.label(id, "secondary shard"), Category::parameters}),
              emit_.cell()});
    if (stage[id].saved_as_view) {
      param.viewed = emit_.cell();
      param.stale = emit_.slot({bytes, stage.label(id, "saved weight"), Category::gathered});
    }
    param.persistent =
        elements <= options_.stage3_param_persistence_threshold &&
        persistent + elements <=
            options_.stage3_model_persistence_threshold.value_or(persistent + elements);
    if (param.persistent) persistent += elements;
  }
  find_leaves();
  read_trace();
}

void Coordinator::find_leaves() {
  const std::vector<model::Module>& modules = stage_.weights.modules;
  needed_.resize(modules.size());
  std::vector<std::size_t> hooked;  // The module itself, or the leaf that holds it.
  for (std::size_t i = 0; i < modules.size(); ++i) {
    const std::size_t above = i == 0 ? 0 : hooked[index(modules[i].parent)];
    inside_leaf_.push_back(modules[above].leaf);
    hooked.push_back(modules[above].leaf ? above : i);
    std::ranges::copy(stage_.read_by(ModuleId(i)), std::back_inserter(needed_[hooked[i]]));
  }
}

// A checkpointed layer is announced once in backward, not again for its recomputation.
bool Coordinator::sees(ModuleId module, Visit visit) const {
  const bool repeated = visit == Visit::recompute && stage_.weights.modules[index(module)].layer;
  return !inside_leaf_[index(module)] && !(repeated && needed_[index(module)].empty());
}

/// The trace is the order of modules in one forward and backward; in generation, for one token.
void Coordinator::read_trace() {
  saves_in_.resize(needed_.size());
  for (const auto* events : {&stage_.tape.forward, &stage_.tape.backward}) {
    Visit visit = events == &stage_.tape.forward ? Visit::forward : Visit::backward;
    for (const model::Event& event : *events) {
      if (event.action == model::Action::recompute_begin) visit = Visit::recompute;
      if (event.action == model::Action::recompute_end) visit = Visit::backward;
      if (event.action != model::Action::enter) continue;
      const ModuleId module{event.subject};
      if (module == root_module && visit == Visit::forward) visits_.clear();
      if (sees(module, visit)) visits_.push_back(module);
      std::optional<Visit>& saving = saves_in_[event.subject];
      if (visit == Visit::recompute) saving = visit;
      if (visit == Visit::backward && !saving) saving = Visit::forward;
    }
  }
  std::vector<std::int64_t> latest(params_.size(), -1);
  Count before = 0;
  for (const ModuleId module : visits_) {
    first_use_.push_back(std::ssize(uses_));
    for (const ParamId id : needed_[index(module)]) {
      const std::int64_t previous = std::exchange(latest[index(id)], std::ssize(uses_));
      if (previous >= 0) uses_[previous].next = std::ssize(uses_);
      uses_.push_back({id, -1, std::ssize(first_use_) - 1, before});
      before += stored_elements(stage_, id);
    }
  }
  first_use_.push_back(std::ssize(uses_));
}

void Coordinator::restart() {
  // _clean_inflight_param_registry: what an evaluation prefetched for a backward that never came.
  std::vector<ParamId> in_flight;
  for (const ParamId id : stage_.parameters) {
    if (emit_[params_[index(id)].fetch] != 0) in_flight.push_back(id);
  }
  for (const ParamId id : in_flight) {
    await(id);
    release(id);
  }
  emit_[following_] = emit_[traced_] == 1;
  emit_[visit_] = emit_[requested_] = emit_[oldest_fetch_] = 0;
  throttle_.clear();
}

void Coordinator::forget_gathered() { emit_[live_elements_] = 0; }

void Coordinator::finish_trace() { emit_[traced_] = std::min<std::int64_t>(emit_[traced_] + 1, 1); }

void Coordinator::invalidate_trace() { emit_[traced_] = -1; }

bool Coordinator::absent(ParamId id) const {
  const Param& param = params_[index(id)];
  return !emit_.live(param.whole) && emit_[param.fetch] == 0;
}

void Coordinator::enter(ModuleId module, Visit kind, const Pass& pass) {
  emit_.out.host_ops(stage_.host_work.zero3_hook);
  const std::int64_t visit = emit_[visit_]++;
  if (visit >= std::ssize(visits_) || visits_[visit] != module) emit_[following_] = 0;
  open_.push_back(visit);

  const std::vector<ParamId>& needed = needed_[index(module)];
  if (kind == Visit::backward) open_backward_.push_back(visit);
  if (kind == Visit::recompute) hold_frozen(needed);
  gather(needed);
  if (blocking_) await_blocking(needed);
  const bool saves = (pass.saves || pass.backward) && saves_in_[index(module)] == kind;
  for (const ParamId id : needed) {
    await(id);
    emit_.out.reads(params_[index(id)].whole.buffer, Stream::compute);
    const bool looks_up = stage_.tied(id) && stage_[id].module == module;  // The embedding's part.
    if (saves && stage_[id].saved_as_view && !looks_up) emit_[params_[index(id)].viewed] = 1;
  }
  if (emit_[following_] == 0) return;
  emit_[requested_] = std::max(emit_[requested_], first_use_[visit + 1]);
  prefetch();
  if (module == root_module && stage_.scenario.workload.lora) {
    for (int i = 0; i < peft_wrappers; ++i) prefetch();
  }
}

// _synchronize_communication. Even with nothing in flight the host waits, since it formats each
// weight's norm for a log message.
void Coordinator::await_blocking(const std::vector<ParamId>& needed) {
  const auto in_flight = [&](ParamId id) { return emit_[params_[index(id)].fetch] != 0; };
  if (std::ranges::any_of(needed, in_flight)) {
    for (auto i = std::exchange(emit_[oldest_fetch_], 0) - 1; i < std::ssize(fetches_); ++i)
      await(fetches_[i].members.front());
    emit_.out.sync_device();
  } else if (!needed.empty()) {
    emit_.out.sync(Stream::compute);
  }
}

// The budget is per call, so the look-ahead grows until max_live stops it.
void Coordinator::prefetch() {
  if (emit_[oldest_fetch_] != 0) return;
  const Count budget = std::min(options_.stage3_prefetch_bucket_size,
                                options_.stage3_max_live_parameters - emit_[live_elements_]);
  std::vector<ParamId> wanted;
  Count total = 0;
  while (total < budget && emit_[requested_] < std::ssize(uses_)) {
    const ParamId id = uses_[emit_[requested_]++].parameter;
    if (!absent(id) || std::find(wanted.begin(), wanted.end(), id) != wanted.end()) continue;
    wanted.push_back(id);
    total += stored_elements(stage_, id);
  }
  if (!blocking_) return gather(wanted);
  for (const ParamId id : wanted) {  // _allgather_param
    emit_.out.sync_device();
    gather({id});
  }
}

// __params_to_release: a later use has been requested, or lies within the reuse distance. Both are
// counted from the next visit, whose own request is not seen.
bool Coordinator::is_needed_soon(const Use& use) const {
  const std::int64_t step = emit_[visit_];
  const auto elements_before = [&](std::int64_t visit) { return uses_[first_use_[visit]].before; };
  for (std::int64_t next = use.next; next >= 0; next = uses_[next].next) {
    const std::int64_t visit = uses_[next].visit;
    if (visit < step) continue;
    if (visit > step && next < emit_[requested_]) return true;
    if (elements_before(visit) - elements_before(step) < options_.stage3_max_reuse_distance)
      return true;
    if (next >= emit_[requested_]) break;
  }
  return false;
}

// release_sub_module. Until there is a trace, everything goes after each use.
void Coordinator::exit(ModuleId module, Visit kind, bool has_hook) {
  emit_.out.host_ops(stage_.host_work.zero3_hook);
  const std::int64_t visit = open_.back();
  open_.pop_back();
  const std::vector<ParamId>& used = needed_[index(module)];
  if (kind == Visit::backward) {
    open_backward_.pop_back();
    if (visit == holder_) release_held();
    for (const ParamId id : used) {
      if (!stage_[id].saved_as_view) continue;
      emit_[params_[index(id)].viewed] = 0;
      emit_.drop(params_[index(id)].stale);
    }
  }
  if (!has_hook) return;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (std::ranges::find(held_, used[i]) != held_.end()) continue;
    if (emit_[following_] != 0) {
      if (params_[index(used[i])].persistent) continue;
      Use& use = uses_[first_use_[visit] + i];
      if (!use.kept) use.kept = is_needed_soon(use);
      if (*use.kept) continue;
    }
    release(used[i]);
  }
}

void Coordinator::gather(const std::vector<ParamId>& ids) {
  std::vector<ParamId> dense, adapters, experts, nearby;
  for (const ParamId id : ids) {
    if (!absent(id)) continue;
    emit_[live_elements_] += stored_elements(stage_, id);
    if (emit_.live(params_[index(id)].secondary)) {
      nearby.push_back(id);
    } else if (blocking_) {
      start_fetch({id}, stage_.mesh.data(stage_[id].expert), false);
    } else if (stage_.dtypes.kept.of(stage_[id]) != stage_.dtypes.kept.frozen) {
      adapters.push_back(id);  // Each dtype has an all-gather of its own.
    } else {
      (stage_[id].expert ? experts : dense).push_back(id);
    }
  }
  start_fetch(std::move(dense), stage_.mesh.data(), false);
  start_fetch(std::move(adapters), stage_.mesh.data(), false);
  start_fetch(std::move(experts), stage_.mesh.data(true), false);
  start_fetch(std::move(nearby), stage_.mesh.data_block("hpZ", options_.zero_hpz_partition_size),
              true);
}

// all_gather_coalesced
void Coordinator::start_fetch(std::vector<ParamId> members, const MeshAxis& axis, bool secondary) {
  if (members.empty()) return;
  program::Builder& out = emit_.out;
  out.host_ops(stage_.host_work.zero3_gather +
               stage_.host_work.zero3_parameter * std::ssize(members));
  const Label label = stage_.label(members.front(), "gather weights");
  Bytes bytes = 0, offloaded = 0, on_nvme = 0;
  for (const ParamId id : members) {
    bytes += emit_.bytes(params_[index(id)].whole);
    if (!secondary && shards_.tier(id) != Tier::none) offloaded += shards_.bytes(id);
    if (!secondary && shards_.tier(id) == Tier::nvme) on_nvme += shards_.bytes(id);
    emit_[params_[index(id)].fetch] = std::ssize(fetches_) + 1;
  }

  Fetch fetch{std::move(members)};
  BufferId target = no<BufferId>;
  if (fetch.members.size() > 1 && axis.size > 1) {
    target = fetch.flat =
        out.alloc({bytes, {label.scope, "coalesced gather"}, Category::gathered}, stream_);
  } else {
    for (const ParamId id : fetch.members) emit_.fill(params_[index(id)].whole, stream_);
    target = params_[index(fetch.members.front())].whole.buffer;
  }
  if (offloaded > 0) {
    if (fetch.members.size() == 1 && axis.size > 1) {
      fetch.uploaded =
          out.alloc({offloaded, {label.scope, "uploaded shard"}, Category::gathered}, stream_);
    }
    emit_.on_host(TransferKind::nvme_read, on_nvme, {label.scope, "swap in weights"});
    emit_.upload(offloaded, host_space(stage_), {label.scope, "upload weights"}, stream_);
    out.sync(stream_);
  }
  if (options_.zero_quantized_weights) {
    emit_.pointwise(2 * bytes, {label.scope, "quantise"}, stream_, 2);
    bytes /= size_of(stage_.dtypes.kept.trainable);
  }
  out.wait(Stream::gather, stream_);
  if (axis.size > 1) out.writes(target, Stream::gather);
  emit_.collective({TransferKind::all_gather, bytes}, label, axis, Stream::gather);
  fetch.done = out.record(Stream::gather);
  fetches_.push_back(std::move(fetch));
  if (blocking_ && emit_[oldest_fetch_] == 0) emit_[oldest_fetch_] = std::ssize(fetches_);
}

// The handle, and with it the flat buffer, stays in the registry until each member has been used.
void Coordinator::await(ParamId id) {
  const std::int64_t pending = std::exchange(emit_[params_[index(id)].fetch], 0);
  if (pending == 0) return;
  const Fetch& fetch = fetches_[pending - 1];
  if (fetch.flat == no<BufferId> || !emit_.live(params_[index(id)].whole)) complete(fetch, id);
  const auto is_pending = [&](ParamId member) {
    return emit_[params_[index(member)].fetch] == pending;
  };
  if (fetch.flat != no<BufferId> && std::ranges::none_of(fetch.members, is_pending))
    emit_.out.free(fetch.flat);
}

// AllGatherCoalescedHandle.wait copies every member out of the flat buffer.
void Coordinator::complete(const Fetch& fetch, ParamId id) {
  program::Builder& out = emit_.out;
  throttle_.admit();
  out.host_ops(stage_.host_work.zero3_parameter * std::ssize(fetch.members));
  out.wait(stream_, fetch.done);
  for (const ParamId member : fetch.members) {
    if (fetch.flat == no<BufferId>) emit_[params_[index(member)].fetch] = 0;
    emit_.fill(params_[index(member)].whole, stream_);
  }
  if (fetch.flat != no<BufferId>) {
    out.reads(fetch.flat, stream_);
    emit_.pointwise(2 * emit_.buffer(fetch.flat).bytes, stage_.label(id, "copy out"), stream_,
                    std::ssize(fetch.members));
  }
  if (fetch.uploaded != no<BufferId>) out.free(fetch.uploaded);
  const EventId ready = out.record(stream_);
  throttle_.push(ready);
  out.wait(Stream::compute, ready);
}

// update_recompute_parameters
void Coordinator::hold_frozen(const std::vector<ParamId>& ids) {
  if (!stage_.behaviours.zero3_holds_recomputed_weights || open_backward_.empty()) return;
  if (held_.empty()) holder_ = open_backward_.back();
  for (const ParamId id : ids) {
    if (!stage_[id].trainable && !params_[index(id)].persistent) held_.push_back(id);
  }
}

void Coordinator::release_held() {
  for (const ParamId id : std::exchange(held_, {})) release(id);
}

// free_param, _partition_param_sec
void Coordinator::release(ParamId id) {
  const Param& param = params_[index(id)];
  if (!emit_.live(param.whole)) return;
  emit_.out.host_ops(stage_.host_work.zero3_parameter);
  if (options_.zero_hpz_partition_size > 1 && !stage_[id].expert && !emit_.live(param.secondary)) {
    emit_.fill(param.secondary);
    emit_.pointwise(2 * emit_.bytes(param.secondary), stage_.label(id, "secondary shard"));
    emit_.out.sync(Stream::compute);
  }
  emit_.out.record_stream(param.whole.buffer, Stream::compute);
  if (stage_[id].saved_as_view && emit_[param.viewed] != 0 && !emit_.live(param.stale)) {
    emit_.adopt(emit_.take(param.whole), param.stale);
  } else {
    emit_.drop(param.whole);
  }
  emit_[live_elements_] -= stored_elements(stage_, id);
}

void Coordinator::release_all() {
  for (const ParamId id : stage_.parameters) {
    await(id);
    release(id);
    emit_.drop(params_[index(id)].secondary);
  }
}

void Coordinator::gather_persistent() {
  emit_.out.wait(stream_, Stream::compute);
  // _allgather_params_coalesced issues one all-gather for each, and the coordinator counts none.
  const Count counted = emit_[live_elements_];
  for (const ParamId id : stage_.parameters) {
    if (params_[index(id)].persistent) gather({id});
  }
  for (const ParamId id : stage_.parameters) await(id);
  emit_[live_elements_] = counted;
  restart();
}

}  // namespace shardsim::frameworks::deepspeed
