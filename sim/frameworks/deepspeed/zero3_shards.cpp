#include "sim/frameworks/deepspeed/zero3_shards.hpp"

#include <algorithm>

#include "sim/job/loader.hpp"

namespace shardsim::frameworks::deepspeed {

Shards::Shards(PipelineStage& stage)
    : stage_(stage),
      emit_(stage.emit),
      options_(stage.options),
      offload_(stage.scenario.strategy.offload),
      tiers_(stage.parameters.size(), offload_.params),
      weights_(stage.parameters.size()) {
  for (const ParamId id : stage.trained) {
    owned_ += elements(id);
    largest_ = std::max(largest_, elements(id));
    if (offload_.params == Tier::nvme && owned_ <= options_.max_in_cpu) {
      tiers_[index(id)] = Tier::cpu;
    }
  }
  form_sub_groups();
}

Count Shards::elements(ParamId id) const {
  return ceil_div(stage_[id].elements, stage_.mesh.data(stage_[id].expert).size);
}

Bytes Shards::bytes(ParamId id) const {
  const model::Parameter& parameter = stage_[id];
  if (parameter.quantized_bytes == 0)
    return elements(id) * size_of(stage_.dtypes.kept.of(parameter));
  return ceil_div(parameter.quantized_bytes, stage_.mesh.data(parameter.expert).size);
}

// _create_fp16_sub_groups. `ratio` leaves the later sub-groups' optimizer on the GPU.
void Shards::form_sub_groups() {
  for (const ParamId id : stage_.trained) {
    if (groups_.empty() || groups_.back().elements >= options_.sub_group_size)
      groups_.emplace_back();
    groups_.back().elements += elements(id);
    if (tier(id) == Tier::nvme) groups_.back().on_nvme += bytes(id);
  }
  const auto offloaded =
      static_cast<std::size_t>(options_.ratio * static_cast<double>(groups_.size()));
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    SubGroup& group = groups_[i];
    if (i < offloaded || offload_.optimizer == Tier::nvme) group.tier = offload_.optimizer;
    group.optimizer.emplace(stage_,
                            std::vector<OptimizedTensor>{{group.elements, 0, master_dtype(stage_)}},
                            group.tier, state_dtype(stage_));
  }
}

Buffer Shards::shard_buffer(Bytes bytes, Label label, Tier tier) const {
  Buffer buffer{bytes, label, Category::parameters};
  if (tier != Tier::none) buffer.space = tier == Tier::cpu ? host_space(stage_) : Space::nvme;
  return buffer;
}

BufferId Shards::partition(ParamId id, BufferId whole) {
  const Label label = stage_.label(id, "weight shard");
  const Buffer shard = shard_buffer(bytes(id), label, tier(id));
  const BufferId unpinned = emit_.out.alloc(
      {shard.space == Space::pinned ? shard.bytes : 0, label, shard.category, Space::pageable});
  const BufferId part = emit_.out.alloc(shard);
  emit_.out.free(unpinned);
  if (tier(id) != Tier::none) emit_.download(shard.bytes, Space::pageable, label, Stream::compute);
  if (tier(id) == Tier::nvme) emit_.on_host(TransferKind::nvme_write, shard.bytes, label);
  emit_.out.free(whole);
  return part;
}

void Shards::initialise() {
  if (offload_.params == Tier::nvme) {
    emit_.out.alloc(
        {options_.param_buffer_count * options_.buffer_size * size_of(stage_.dtypes.kept.trainable),
         unscoped("parameter swap buffers"), Category::buffers, Space::pinned});
  }
  const Init init = stage_.scenario.strategy.init;
  if (init == Init::sharded || init == Init::rank0) {
    // zero.Init partitions each module as its constructor ends (_post_init_method).
    Loader loader(stage_);
    for (const ParamId id : stage_.parameters) {
      const BufferId whole = loader.place(id, stage_.dtypes.kept);
      emit_.collective({TransferKind::broadcast, emit_.buffer(whole).bytes},
                       stage_.label(id, "broadcast weights"), stage_.mesh.data(stage_[id].expert),
                       Stream::compute);
      weights_[index(id)] = partition(id, whole);
    }
    // A tied module builds a weight of its own, which is partitioned before it is replaced.
    for (const model::Module& module : stage_.weights.modules) {
      if (module.tied_to == no<ModuleId>) continue;
      const ParamId id = stage_.read_by(module.tied_to).front();
      const Buffer own{stage_.dtypes.kept.bytes(stage_[id]), stage_.label(id, "untied weight"),
                       Category::parameters};
      emit_.out.free(partition(id, emit_.out.alloc(own)));
    }
  } else {
    const std::vector<BufferId> wholes = load_whole_model(stage_);
    for (const ParamId id : stage_.parameters)
      weights_[index(id)] = partition(id, wholes[index(id)]);
  }
  if (groups_.empty()) return;
  flatten();
  build_optimizer();
}

// _create_fp16_partitions_with_defragmentation. On the GPU the shards are compacted through the
// host, so that they never exist twice there.
void Shards::flatten() {
  program::Builder& out = emit_.out;
  const Tier where = offload_.params == Tier::none ? Tier::none : Tier::cpu;
  Bytes total = 0;
  for (const ParamId id : stage_.trained) {
    if (tier(id) == where) total += bytes(id);
  }
  Buffer flat = shard_buffer(total, unscoped("weight shards"), where);
  if (where == Tier::cpu) flat.space = Space::pinned;  // Whatever `pin_memory` says.
  const BufferId on_host = out.alloc(
      where == Tier::cpu ? flat : Buffer{total, flat.label, flat.category, Space::pageable});
  for (const ParamId id : stage_.trained) {
    if (tier(id) == where) out.free(std::exchange(weights_[index(id)], no<BufferId>));
  }
  out.empty_cache();
  if (where == Tier::cpu) return;
  emit_.download(total, Space::pageable, flat.label, Stream::compute);
  weights_[index(stage_.trained.front())] = out.alloc(flat);
  emit_.upload(total, Space::pageable, flat.label, Stream::compute);
  out.free(on_host);
}

// _create_fp32_partitions, initialize_optimizer_states, _setup_for_real_optimizer
void Shards::build_optimizer() {
  program::Builder& out = emit_.out;
  const Bytes wide = size_of(master_dtype(stage_));
  Count largest_group = 0;
  for (SubGroup& group : groups_) {
    largest_group = std::max(largest_group, group.elements);
    Buffer master{group.elements * wide, unscoped("master weights"), Category::optimizer};
    if (group.tier == Tier::nvme) master.space = Space::nvme;
    if (group.tier == Tier::cpu)
      master.space = stage_.behaviours.zero3_pins_masters ? host_space(stage_) : Space::pageable;
    // fp32 weights are their own masters where both live in the same place.
    if (stage_.dtypes.kept.trainable != Dtype::fp32 || group.tier != offload_.params) {
      group.master = out.alloc(master);
    }
    if (group.tier == Tier::none) continue;
    out.alloc({master.bytes, unscoped("master gradients"), Category::gradients,
               group.tier == Tier::cpu ? host_space(stage_) : Space::nvme});
  }
  for (int i = 0; offload_.optimizer == Tier::nvme && i < options_.buffer_count; ++i) {
    out.alloc({largest_group * wide, unscoped("optimizer swap buffer"), Category::buffers,
               Space::pinned});
  }
  if (offload_.optimizer != Tier::none && stage_.behaviours.zero3_reduces_each_gradient &&
      stage_.scenario.workload.grad_accum == 1)
    return;
  out.alloc({owned_ * size_of(accumulation_dtype(stage_)), unscoped("gradient shards"),
             Category::gradients,
             offload_.optimizer == Tier::none ? Space::device : host_space(stage_)});
}

// partition_grads. With offload even the first micro-batch goes to the accumulator and back.
void Shards::add_gradients(const std::vector<ParamId>& ids, bool first, bool boundary,
                           Stream stream) {
  Count count = 0;
  Count largest = 0;
  for (const ParamId id : ids) {
    count += elements(id);
    largest = std::max(largest, elements(id));
  }
  if (offload_.optimizer == Tier::none) {
    emit_.pointwise((first ? 2 : 3) * count * size_of(accumulation_dtype(stage_)),
                    unscoped("accumulate gradient"), stream, std::ssize(ids));
    return;
  }
  // _constant_buffered_norm2 widens a piece at a time, before the cast for the host.
  constexpr Count norm_piece = 250'000'000;
  const Bytes widened = std::max(std::min(largest, norm_piece) * size_of(Dtype::fp64),
                                 largest * size_of(master_dtype(stage_)));
  const BufferId staged =
      emit_.out.alloc({largest * size_of(accumulation_dtype(stage_)) + (boundary ? widened : 0),
                       unscoped("staged gradient"), Category::buffers},
                      stream);
  const bool always = !stage_.behaviours.zero3_reduces_each_gradient;
  offload_gradients(
      stage_, count,
      {.upload_sum = always || !first, .download_sum = always || !boundary, .to_masters = boundary},
      stream);
  emit_.out.free(staged);
  if (boundary && offload_.optimizer == Tier::nvme) {
    emit_.on_host(TransferKind::nvme_write, count * size_of(master_dtype(stage_)),
                  unscoped("swap out gradients"));
  }
}

// has_overflow calls isinf (abs, then a comparison), isnan and two `any` on all the gradient
// shards, where they are.
void Shards::check_overflow() {
  const Label label = unscoped("overflow check");
  const Bytes size = size_of(accumulation_dtype(stage_));
  const Bytes traffic = owned_ * (4 * size + 4);
  if (stage_.behaviours.zero3_checks_each_gradient) {  // In backward, with small temporaries.
    emit_.pointwise(traffic, label, Stream::compute, 5 * std::ssize(stage_.trained));
    return;
  }
  if (offload_.optimizer != Tier::none) {
    const BufferId flags = emit_.out.alloc({owned_, label, Category::buffers, Space::pageable});
    emit_.on_host(TransferKind::host_stream, traffic, label);
    return emit_.out.free(flags);
  }
  const BufferId magnitudes = emit_.out.alloc({owned_ * size, label, Category::buffers});
  const BufferId flags = emit_.out.alloc({owned_, label, Category::buffers});
  emit_.pointwise(traffic, label, Stream::compute, 5);
  emit_.out.free(magnitudes);
  emit_.out.free(flags);
}

void Shards::step() {
  if (groups_.empty()) return;
  if (stage_.dtypes.kept.trainable == Dtype::fp16) check_overflow();
  if (offload_.optimizer == Tier::none) {
    gradient_norm(stage_, owned_, largest_, std::ssize(stage_.trained));
  } else {
    emit_.out.sync_device();
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    SubGroup& group = groups_[i];
    const Bytes weights =
        group.elements * size_of(stage_.dtypes.kept.of(stage_[stage_.trained.front()]));
    if (group.tier == Tier::nvme) {
      if (i == 0 || !options_.pipeline_read) swap(group, TransferKind::nvme_read, false);
      emit_.out.sync(Stream::disk_read);
      if (options_.pipeline_read && i + 1 < groups_.size()) {
        swap(groups_[i + 1], TransferKind::nvme_read, true);
      }
    }
    if (group.tier == Tier::none) {
      step_on_device(group);
      if (offload_.params != Tier::none) {
        emit_.download(weights, host_space(stage_), unscoped("offload weights"), Stream::compute);
      }
    } else {
      step_on_host(stage_, *group.optimizer, group.elements);
      if (offload_.params == Tier::none) upload_weights(group, weights);
    }
    emit_.on_host(TransferKind::nvme_write, group.on_nvme, unscoped("swap out weights"));
    if (group.tier == Tier::nvme) swap(group, TransferKind::nvme_write, options_.pipeline_write);
  }
  emit_.out.sync(Stream::disk_write);
}

// _reassign_or_swap_out_partitioned_parameters. Pinned masters go up as they are, and are cast on
// the GPU. A CPU with AVX-512 would send bf16 instead, which is left out.
void Shards::upload_weights(const SubGroup& group, Bytes weights) {
  const Label label = unscoped("upload weights");
  if (!stage_.behaviours.zero3_pins_masters || !options_.pin_memory || group.tier != Tier::cpu)
    return emit_.upload(weights, Space::pageable, label, Stream::compute);
  const Bytes masters = group.elements * size_of(master_dtype(stage_));
  const BufferId staged =
      emit_.out.alloc({masters, unscoped("uploaded masters"), Category::buffers});
  emit_.upload(masters, Space::pinned, label, Stream::compute);
  emit_.pointwise(masters + weights, unscoped("cast"));
  emit_.out.free(staged);
  emit_.out.sync(Stream::compute);
}

// _prepare_fp32_grad_for_sub_group
void Shards::step_on_device(SubGroup& group) {
  const auto gradients = [&](Dtype dtype) {
    return Buffer{group.elements * size_of(dtype), unscoped("flat gradients"), Category::gradients};
  };
  const Buffer narrow = gradients(accumulation_dtype(stage_));
  const Buffer wide = gradients(master_dtype(stage_));
  BufferId flat = emit_.out.alloc(narrow);
  emit_.pointwise(2 * narrow.bytes, unscoped("flatten gradients"));
  if (narrow.bytes != wide.bytes) flat = emit_.convert(flat, wide);
  emit_.pointwise(2 * wide.bytes, unscoped("unscale and clip"));
  group.optimizer->run();
  if (group.master != no<BufferId>) {
    emit_.pointwise(wide.bytes + narrow.bytes, unscoped("copy to weights"));
  }
  emit_.out.free(flat);
}

/// Reads masters, gradients and state, or writes masters and state. One write is in flight at most.
void Shards::swap(const SubGroup& group, TransferKind kind, bool pipelined) {
  const bool reads = kind == TransferKind::nvme_read;
  const Bytes bytes = (reads ? 2 : 1) * group.elements * size_of(master_dtype(stage_)) +
                      group.optimizer->state_bytes();
  const Label label = unscoped(reads ? "swap in optimizer" : "swap out optimizer");
  if (!reads) emit_.out.sync(Stream::disk_write);
  if (pipelined) {
    emit_.out.transfer({kind, bytes}, label, reads ? Stream::disk_read : Stream::disk_write);
  } else {
    emit_.on_host(kind, bytes, label);
  }
}

void Shards::save_weights(StateDict& state_dict) const {
  for (const BufferId shard : weights_) {
    if (shard != no<BufferId>) state_dict.add_private(shard);
  }
}

void Shards::save_optimizer(StateDict& state_dict) const {
  for (const SubGroup& group : groups_) {
    if (group.master != no<BufferId>) state_dict.add_private(group.master);
    for (const BufferId state : group.optimizer->state()) state_dict.add_private(state);
  }
}

}  // namespace shardsim::frameworks::deepspeed
