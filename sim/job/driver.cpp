#include "sim/job/driver.hpp"

#include <algorithm>

#include "sim/job/host_work.hpp"
#include "sim/program/loops.hpp"

namespace shardsim::job {
namespace {

using model::TensorId;

/// Gives each micro-batch in flight a frame, reusing the one that has been free longest, so that
/// the steady part of a schedule is periodic.
class Frames {
 public:
  explicit Frames(int micro_batches) : of_(micro_batches) {}

  std::uint32_t open(int micro_batch) {
    if (free_.empty()) free_.push_back(count_++);
    of_[micro_batch] = free_.front();
    free_.pop_front();
    return of_[micro_batch];
  }
  std::uint32_t close(int micro_batch) { return free_.emplace_back(of_[micro_batch]); }
  [[nodiscard]] std::uint32_t count() const { return count_; }

 private:
  std::vector<std::uint32_t> of_;
  std::deque<std::uint32_t> free_;
  std::uint32_t count_ = 0;
};

Phase phase_of(Mode mode) {
  if (mode == Mode::train) return Phase::forward;
  return mode == Mode::eval ? Phase::eval : Phase::generate;
}

}  // namespace

Driver::Driver(const Scenario& scenario, const Platform& platform, const model::Model& model,
               int rank, program::Builder& builder)
    : scenario_(scenario),
      platform_(platform),
      out_(builder),
      mesh_(scenario.strategy, platform),
      rank_(rank),
      activations_(builder, scenario.strategy, mesh_, false),
      gradients_(builder, scenario.strategy, mesh_, true) {
  for (int chunk = 0; chunk < scenario.strategy.virtual_stages; ++chunk) {
    chunks_.emplace_back(scenario, platform, model, chunk * scenario.strategy.pp + rank, builder);
    chunks_.back().stage().first_on_rank = chunk == 0;
  }
}

program::BlockId Driver::initialise() {
  return out_.block([&] {
    out_.phase(Phase::init);
    for (Replay& chunk : chunks_) chunk.hooks().initialise();
  });
}

program::BlockId Driver::step(const std::vector<Count>& lengths) {
  Step step{lengths, states()};
  if (step.lengths == steady_.lengths && step.states == steady_.states) return steady_.block;

  const Workload& workload = scenario_.workload;
  const bool first = !used_[0];
  const Batches batches =
      trace(workload.mode, phase_of(workload.mode), workload.micro_batch, lengths, nullptr);
  step.block = out_.block([&] {
    run(batches);
    if (workload.mode == Mode::train) update();
  });

  model_flops_ = 0;
  for (std::size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    for (const std::size_t tape : batches.tapes[chunk]) {
      model_flops_ += chunks_[chunk].tape(tape).model_flops;
    }
  }
  if (!first && step.states == states()) steady_ = step;
  return step.block;
}

program::BlockId Driver::evaluate(const std::vector<Count>& lengths) {
  const Evaluation& evaluation = *scenario_.workload.eval;
  Predictions predictions(chunks_.back().stage());
  const Batches batches = trace(Mode::eval, Phase::eval, evaluation.micro_batch, lengths,
                                evaluation.keep_logits ? &predictions : nullptr);
  return out_.block([&] {
    run(batches);
    predictions.finish();
  });
}

program::BlockId Driver::save(bool leader) {
  return out_.block([&] {
    out_.phase(Phase::save);
    StateDict state_dict(chunks_.front().stage().emit, *scenario_.workload.save, leader);
    for (Replay& chunk : chunks_) chunk.hooks().save(state_dict);
    state_dict.finish();
  });
}

Driver::Batches Driver::trace(Mode mode, Phase phase, Count micro_batch,
                              const std::vector<Count>& lengths, Predictions* predictions) {
  Batches batches{mode, phase, {}, predictions};
  for (Replay& chunk : chunks_) {
    std::vector<std::size_t>& tapes = batches.tapes.emplace_back();
    for (const Count length : lengths) {
      tapes.push_back(chunk.trace(mode, micro_batch, length, predictions != nullptr));
    }
  }
  return batches;
}

void Driver::run(const Batches& batches) {
  const Strategy& strategy = scenario_.strategy;
  const PipelineShape shape{strategy.pp, strategy.virtual_stages,
                            static_cast<int>(batches.tapes.front().size())};
  const bool training = batches.mode == Mode::train;
  const std::vector<Task> tasks = training
                                      ? training_schedule(strategy.pipeline_schedule, shape, rank_)
                                      : forward_schedule(shape);

  out_.phase(batches.phase);
  std::vector<Bytes> arrivals[2];
  for (const Task& task : tasks) {
    const BoundTape& bound = chunks_[task.chunk].tape(batches.tapes[task.chunk][task.micro_batch]);
    const TensorId arrival = task.backward ? bound.tape.output_gradient : bound.tape.stage_input;
    if (arrival != no<TensorId>) arrivals[task.backward].push_back(bound.bytes(arrival));
  }
  activations_.expect(std::move(arrivals[0]));
  gradients_.expect(std::move(arrivals[1]));

  // Equal tasks share a block, which each runs in the frame of its own micro-batch.
  std::vector<Frames> frames(chunks_.size(), Frames(shape.micro_batches));
  program::BlockPool pool(out_);
  emit_with_loop(out_, out_.collect([&] {
    for (const Task& task : tasks) {
      first_use(task.backward);
      Frames& chunk = frames[task.chunk];
      std::uint32_t frame = 0;
      if (training) {
        frame = task.backward ? chunk.close(task.micro_batch) : chunk.open(task.micro_batch);
      }
      out_.call(pool.intern(out_.collect([&] { run_task(batches, task); })), frame);
    }
  }));
  for (const Frames& chunk : frames) {
    out_.program().frames = std::max(out_.program().frames, chunk.count());
  }
}

void Driver::run_task(const Batches& batches, const Task& task) {
  Replay& chunk = chunks_[task.chunk];
  const std::size_t id = batches.tapes[task.chunk][task.micro_batch];
  const BoundTape& bound = chunk.tape(id);
  const model::Tape& tape = bound.tape;
  const auto with = [&bound](TensorId tensor, auto&& act) {
    if (tensor != no<TensorId>) act(bound.buffer(tensor));
  };
  const auto free = [this](BufferId buffer) { out_.free(buffer); };
  // Moving a batch to the GPU waits for the stream, and so does a pipeline's exchange unless it
  // overlaps (Megatron's batch_p2p_sync).
  const bool blocking = scenario_.strategy.virtual_stages == 1;

  if (task.backward) {
    const bool last = task.micro_batch + 1 == std::ssize(batches.tapes[task.chunk]);
    out_.phase(Phase::backward);
    with(tape.output_gradient, [&](BufferId buffer) { gradients_.take(buffer); });
    if (blocking && scenario_.strategy.pp > 1) out_.sync(Stream::compute);
    out_.call(chunk.lower(id, {true, last || !*scenario_.strategy.no_sync, last}));
    with(tape.output_gradient, free);
    with(tape.input_gradient, [&](BufferId buffer) { gradients_.send(buffer); });
  } else {
    out_.phase(batches.phase);
    if (!blocking) {
      chunk.hooks().prefetch();
      if (task.chunk + 1 < std::ssize(chunks_)) chunks_[task.chunk + 1].hooks().prefetch();
    }
    with(tape.stage_input, [&](BufferId buffer) { activations_.take(buffer); });
    if (blocking) out_.sync(Stream::compute);
    if (tape.stage_input == no<TensorId>) out_.host_ops(host_work::micro_batch);
    out_.call(chunk.lower(id, {}));
    with(tape.stage_output, [&](BufferId buffer) { activations_.send(buffer); });
    with(tape.logits, [&](BufferId buffer) { batches.predictions->add(buffer); });
  }
  if (task.backward || batches.mode != Mode::train) {
    with(tape.stage_input, free);
    with(tape.loss, free);
  }
}

// cuBLAS takes a workspace for each thread that calls it: the script's and autograd's.
void Driver::first_use(bool backward) {
  if (std::exchange(used_[backward], true)) return;
  if (!backward) {
    for (Replay& chunk : chunks_) chunk.hooks().lazy_initialise();
  }
  out_.alloc({platform_.blas_workspace, unscoped("cuBLAS workspace"), Category::workspace});
}

void Driver::update() {
  for (Replay& chunk : chunks_) chunk.hooks().finish_gradients();
  for (Replay& chunk : chunks_) {
    for (const ParamId id : chunk.stage().trained) {
      if (chunk.stage()[id].tied_across_stages) sum_with_other_end(chunk.stage(), id);
    }
  }
  out_.phase(Phase::optimizer);
  // The gradient norm needs every stage, so no stage starts its update early.
  chunks_.front().stage().emit.collective({TransferKind::all_reduce, size_of(Dtype::fp32)},
                                          unscoped("gradient norm"), mesh_.pipeline(),
                                          Stream::compute);
  for (Replay& chunk : chunks_) chunk.hooks().step();
  out_.host_ops(host_work::step);
}

// Megatron's finalize_model_grads; the other pipeline engines do the same. An all-reduce between
// two ranks moves the whole tensor each way, and the ends are neighbours in the ring of stages.
void Driver::sum_with_other_end(PipelineStage& stage, ParamId id) {
  const Bytes bytes = stage[id].elements * size_of(stage.reduce_dtype(id));
  const Label label = stage.label(id, "tied gradient");
  const MeshAxis axis = mesh_.pipeline();
  const program::GroupId group = out_.group("embedding", axis.stride, axis.size);
  const bool first = rank_ == 0;
  const Stream sending = first ? Stream::send_previous : Stream::send_next;
  const Stream receiving = first ? Stream::receive_previous : Stream::receive_next;
  for (const Stream stream : {sending, receiving}) out_.wait(stream, Stream::compute);
  out_.transfer({TransferKind::send, bytes}, label, sending, group, first ? -1 : 1);
  out_.receive(bytes, label, receiving, group, first ? -1 : 1);
  for (const Stream stream : {sending, receiving}) out_.wait(Stream::compute, stream);
}

std::vector<Emitter::State> Driver::states() {
  std::vector<Emitter::State> all;
  all.reserve(chunks_.size());
  for (Replay& chunk : chunks_) all.push_back(chunk.stage().emit.state);
  return all;
}

}  // namespace shardsim::job
