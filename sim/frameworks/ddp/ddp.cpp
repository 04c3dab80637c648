// DistributedDataParallel. Sources: torch/nn/parallel/distributed.py and c10d/reducer.cpp in
// PyTorch 2.13.
#include <algorithm>
#include <map>

#include "sim/frameworks/common.hpp"
#include "sim/frameworks/single/single.hpp"
#include "sim/job/loader.hpp"

namespace shardsim::frameworks {
namespace {

struct Bucket {
  Slot flat;
  Count elements = 0;
  std::vector<ParamId> members;
};

class Ddp final : public Single {
 public:
  explicit Ddp(PipelineStage& stage)
      : Single(stage), synced_(stage.emit.cell()), viewed_(stage.emit.cell()) {
    const Options& options = stage.options;
    std::vector<ParamId> trainable;
    std::copy_if(stage.parameters.begin(), stage.parameters.end(), std::back_inserter(trainable),
                 [&](ParamId id) { return stage[id].trainable; });
    if (options.find_unused_parameters) {
      first_ = assign(trainable, true);
      std::reverse(first_.begin(), first_.end());
    } else {
      first_ = assign(trainable, false);
      rebuilt_ = assign(stage.gradient_order, true);
    }
  }

  // The buckets exist from construction on, even if the model only ever runs inference.
  void initialise() override {
    Single::initialise();
    broadcast_coalesced(stage_, weights_);
    for (const Bucket& bucket : first_) stage_.emit.fill(bucket.flat);
  }

  void begin(const Pass& pass) override {
    Emitter& emit = stage_.emit;
    if (pass.backward) {
      count_pending();
      return;
    }
    if (emit[synced_] != 0 && !rebuilt_.empty()) {  // Reducer::rebuild_buckets
      for (const Bucket& bucket : first_) emit.drop(bucket.flat);
      for (const Bucket& bucket : rebuilt_) emit.fill(bucket.flat);
    }
    if (stage_.options.broadcast_buffers && !stage_.weights.buffers.empty()) {
      Bytes bytes = 0;
      for (const model::ModuleBuffer& buffer : stage_.weights.buffers) bytes += buffer.bytes;
      emit.collective({TransferKind::broadcast, bytes}, unscoped("broadcast buffers"),
                      stage_.mesh.data(), Stream::compute);
    }
  }

  // Reducer::mark_variable_ready_dense
  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override {
    Emitter& emit = stage_.emit;
    const Bytes bytes = emit.bytes(gradients_[parameter]);
    if (emit[viewed_] != 0) {
      gradients_.add_elsewhere(parameter, tensor, bytes);
    } else {
      gradients_.accumulate(parameter, tensor);
    }
    if (!pass.reduces) return;
    copy(parameter, "copy to bucket");
    if (stage_.options.gradient_as_bucket_view) emit.drop(gradients_[parameter]);
    --pending_[bucket_of_[index(parameter)]];
    reduce_ready();
  }

  // Reducer::finalize_backward
  void end(const Pass& pass) override {
    if (!pass.reduces) return;
    Emitter& emit = stage_.emit;
    reduce_ready();
    for (std::size_t i = 0; i < buckets().size(); ++i) {
      emit.out.wait(Stream::compute, reduced_[i]);
      emit.out.reads(buckets()[i].flat.buffer, Stream::compute);
      for (const ParamId id : buckets()[i].members) {
        if (emit.live(gradients_[id])) copy(id, "copy from bucket");
      }
    }
    if (stage_.options.find_unused_parameters) {
      emit.collective(
          {TransferKind::all_reduce, std::ssize(stage_.parameters) * size_of(Dtype::int32)},
          unscoped("used parameters"), stage_.mesh.data(), Stream::compute);
    }
    emit[synced_] = 1;
    emit[viewed_] = stage_.options.gradient_as_bucket_view;
  }

  void step() override {
    Single::step();
    if (!stage_.behaviours.zero_grad_keeps_memory) stage_.emit[viewed_] = 0;
  }

 private:
  /// compute_bucket_assignment_by_size: one open bucket for each dtype, closed at its cap.
  std::vector<Bucket> assign(const std::vector<ParamId>& order, bool capped) {
    const std::optional<double>& cap_mb = stage_.options.bucket_cap_mb;
    std::vector<Bucket> closed;
    std::map<Dtype, Bucket> open;
    const auto close = [&](Dtype dtype, Bucket& bucket) {
      if (bucket.members.empty()) return;
      bucket.flat = stage_.emit.slot(
          {bucket.elements * size_of(dtype), unscoped("DDP gradient bucket"), Category::buffers});
      closed.push_back(std::exchange(bucket, {}));
    };
    for (const ParamId id : order) {
      const Dtype dtype = stage_.dtypes.kept.of(stage_[id]);
      Bucket& bucket = open[dtype];
      bucket.members.push_back(id);
      bucket.elements += stage_[id].elements;
      const auto cap = static_cast<Bytes>(cap_mb.value_or(closed.empty() ? 1 : 25) * MiB);
      if (capped && bucket.elements * size_of(dtype) >= cap) close(dtype, bucket);
    }
    for (auto& [dtype, bucket] : open) close(dtype, bucket);
    return closed;
  }

  [[nodiscard]] const std::vector<Bucket>& buckets() const {
    return !rebuilt_.empty() && stage_.emit.live(rebuilt_.front().flat) ? rebuilt_ : first_;
  }

  void count_pending() {
    bucket_of_.assign(stage_.parameters.size(), 0);
    for (std::size_t i = 0; i < buckets().size(); ++i) {
      for (const ParamId id : buckets()[i].members) bucket_of_[index(id)] = i;
    }
    pending_.assign(buckets().size(), 0);
    for (const ParamId id : stage_.trained) ++pending_[bucket_of_[index(id)]];
    reduced_.clear();
  }

  void copy(ParamId id, const char* name) {
    stage_.emit.out.kernel(
        {.dispatch = Dispatch::autograd, .bytes = 2 * stage_.emit.bytes(gradients_[id])},
        stage_.label(id, name));
  }

  /// Buckets go out in index order. Another `reduce_dtype` stands for a compression hook.
  void reduce_ready() {
    Emitter& emit = stage_.emit;
    while (reduced_.size() < pending_.size() && pending_[reduced_.size()] == 0) {
      const Bucket& bucket = buckets()[reduced_.size()];
      const Bytes bytes = bucket.elements * size_of(stage_.reduce_dtype(bucket.members.front()));
      emit.out.wait(Stream::reduce, Stream::compute);
      BufferId sent = bucket.flat.buffer;
      if (bytes != emit.bytes(bucket.flat)) {
        sent = emit.out.alloc({bytes, unscoped("compressed bucket"), Category::buffers},
                              Stream::reduce);
        emit.pointwise(2 * (bytes + emit.bytes(bucket.flat)), unscoped("cast"), Stream::reduce, 2);
      }
      emit.out.writes(bucket.flat.buffer, Stream::reduce);
      emit.collective({TransferKind::all_reduce, bytes}, unscoped("reduce gradients"),
                      stage_.mesh.data(), Stream::reduce);
      if (sent != bucket.flat.buffer) emit.out.free(sent);
      reduced_.push_back(emit.out.record(Stream::reduce));
    }
  }

  std::vector<Bucket> first_, rebuilt_;
  Cell synced_;  ///< A backward has shown the order of the gradients.
  Cell viewed_;  ///< Each `.grad` is a view of its bucket.
  // Within one backward.
  std::vector<std::size_t> bucket_of_;
  std::vector<int> pending_;
  std::vector<EventId> reduced_;
};

std::unique_ptr<FrameworkHooks> wrap_ddp(PipelineStage& stage) {
  return std::make_unique<Ddp>(stage);
}

void declare_ddp_keys(Strategy& s, bool chosen, KeyVisitor& key) {
  Options& o = s.options;
  key.only(chosen, "under ddp");
  key(keys::gradient_as_bucket_view, o.gradient_as_bucket_view, form::Flag{},
      "Keeps gradients in the buckets instead of beside them.");
  key(keys::bucket_cap_mb, o.bucket_cap_mb, form::Real{0.001, 1e7}, "A bucket's cap in MiB.",
      "1 for the first, then 25");
  key(keys::find_unused_parameters, o.find_unused_parameters, form::Flag{},
      "Builds capped buckets at once and never rebuilds them.");
  key(keys::broadcast_buffers, o.broadcast_buffers, form::Flag{},
      "Broadcasts module buffers before each forward.");
}

std::vector<NamedStrategy> ddp_strategies() {
  std::vector<NamedStrategy> all;
  for (const std::string name : {"ddp", "ddp_spawn", "ddp_fork", "ddp_notebook"}) {
    all.push_back({name, {}});
    for (const char* find : {"true", "false"}) {
      all.push_back(
          {name + "_find_unused_parameters_" + find, {{keys::find_unused_parameters, find}}});
    }
  }
  return all;
}

std::vector<OfferedLayout> ddp_layouts(const LayoutQuery& query) {
  if (query.world_size == 1) return {};
  return {{{}, Preference::replicated}};
}

Value::Map usual_ddp_options(const ParallelLayout& /*layout*/) {
  return set_flag(keys::gradient_as_bucket_view, true);
}

std::vector<Remedy> ddp_remedies(const Scenario& scenario, const Platform& /*platform*/) {
  return {{Goal::less_waste, trains(scenario) && !scenario.strategy.options.gradient_as_bucket_view,
           "keep gradients in DDP's buckets", set_flag(keys::gradient_as_bucket_view, true)}};
}

const char* ddp_oom_reason(const Scenario& scenario, Phase phase, Category wanted) {
  if (phase != Phase::init || wanted != Category::buffers) return "";
  return trains(scenario)
             ? "DDP's constructor allocates gradient buckets as large as the weights"
             : "DDP's constructor allocates gradient buckets even for inference, which needs no "
               "DDP";
}

}  // namespace

extern const FrameworkSpec ddp_spec{.name = "ddp",
                                    .declare_keys = declare_ddp_keys,
                                    .named_strategies = ddp_strategies,
                                    .place_frozen = leave_unwrapped,
                                    .wrap = wrap_ddp,
                                    .advisor = {.layouts = ddp_layouts,
                                                .usual_options = usual_ddp_options,
                                                .remedies = ddp_remedies},
                                    .wording = {.title = "DDP",
                                                .how_to_choose = "distributed_type: MULTI_GPU",
                                                .oom_reason = ddp_oom_reason}};

}  // namespace shardsim::frameworks
