#include "sim/job/driver.hpp"

#include <algorithm>

#include "sim/program/loops.hpp"

namespace shardsim::job {
namespace {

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

bool exists(BufferId buffer) { return buffer != no<BufferId>; }

}  // namespace

Driver::Driver(const Script& script, const Platform& platform, int rank, int gpu,
               program::Builder& builder)
    : script_(script),
      scenario_(script.participants.front().scenario),
      platform_(platform),
      out_(builder),
      mesh_(scenario_.strategy, platform),
      rank_(rank),
      gpu_(gpu),
      activations_(builder, scenario_.strategy, mesh_, false),
      gradients_(builder, scenario_.strategy, mesh_, true) {
  const Strategy& strategy = scenario_.strategy;
  ensure(strategy.pp == 1 || script.participants.size() == 1, "a pipeline runs one model");
  for (const Participant& one : script.participants) {
    Chunks& chunks = participants_.emplace_back();
    out_.on_behalf_of(one.owner, [&] {
      for (int chunk = 0; chunk < strategy.virtual_stages; ++chunk) {
        chunks.emplace_back(one.scenario, platform, one.model, chunk * strategy.pp + rank, builder,
                            gpu);
        chunks.back().stage().first_on_rank = chunk == 0;
      }
    });
  }
  if (script.step.rolls_out) rollouts_.emplace(participants_.front().front());
}

template <typename Visit>
void Driver::for_each_chunk(const Visit& visit) {
  for (std::size_t i = 0; i < participants_.size(); ++i) {
    out_.on_behalf_of(script_.participants[i].owner, [&] {
      for (Replay& chunk : participants_[i]) visit(chunk);
    });
  }
}

double Driver::TracedAction::model_flops() const {
  double total = 0;
  for (std::size_t chunk = 0; chunk < tapes.size(); ++chunk) {
    const Replay& replay = (*chunks)[chunk];
    for (const std::size_t first : tapes[chunk]) {
      total += replay.tape(first).model_flops;
      const auto rest = stretches.find(first);
      if (rest == stretches.end()) continue;
      for (const Stretch& stretch : rest->second)
        total += static_cast<double>(stretch.passes) * replay.tape(stretch.tape).model_flops;
    }
  }
  return total;
}

program::BlockId Driver::initialise() {
  return out_.block([&] {
    out_.phase(Phase::init);
    out_.alloc({gpu_ == 0 ? scenario_.behaviours.host_work.process_bytes : 0,
                unscoped("Python and its libraries"), Category::workspace, Space::pageable});
    for_each_chunk([](Replay& chunk) { chunk.hooks().initialise(); });
    if (rollouts_) rollouts_->initialise();
  });
}

program::BlockId Driver::step(const std::vector<Count>& lengths) {
  Step step{lengths, states()};
  if (step.lengths == steady_.lengths && step.states == steady_.states) return steady_.block;

  const bool first = !used_[0];
  const Routine& routine = script_.step;
  const Batches scored = trace(routine.scoring, Phase::score, lengths);
  const Batches batches = trace(routine.each_micro_batch,
                                routine.each_step.empty() ? Phase::eval : Phase::forward, lengths);
  step.block = out_.block([&] {
    if (rollouts_) {
      out_.phase(Phase::generate);
      first_use(false);
      rollouts_->run(lengths);
    }
    if (!scored.forwards.empty()) run(scored);
    run(batches);
    for (const UpdateWeights& one : routine.each_step) update(participants_.at(one.participant));
  });

  model_flops_ = 0;
  for (const Batches* some : {&scored, &batches}) {
    for (const TracedAction& action : some->forwards) {
      model_flops_ += action.model_flops();
    }
  }
  for_each_chunk([](Replay& chunk) { chunk.drop_tapes(); });
  if (!first && step.states == states()) steady_ = step;
  return step.block;
}

program::BlockId Driver::evaluate(const std::vector<Count>& lengths) {
  const Batches batches = trace(script_.evaluation.each_micro_batch, Phase::eval, lengths);
  return out_.block([&] { run(batches); });
}

program::BlockId Driver::save(bool leader) {
  return out_.block([&] {
    out_.phase(Phase::save);
    Chunks& chunks = participants_.front();
    StateDict state_dict(chunks.front().stage().emit, *scenario_.workload.save, leader);
    for (Replay& chunk : chunks) chunk.hooks().save(state_dict);
    state_dict.finish();
  });
}

Driver::Batches Driver::trace(const std::vector<BatchAction>& actions, Phase phase,
                              const std::vector<Count>& lengths) {
  Batches batches{static_cast<int>(lengths.size())};
  const auto add = [&](const Forward& forward, Mode mode, Phase in, bool in_stretches = false) {
    TracedAction traced{&participants_.at(forward.participant),
                        script_.participants[forward.participant].owner, in, mode == Mode::train};
    for (Replay& chunk : *traced.chunks) {
      model::TraceSettings settings = chunk.settings();
      settings.mode = mode;
      settings.micro_batch = forward.samples;
      settings.keep_logits = forward.gathers_logits;
      settings.adapters_off = forward.adapters_off;
      settings.adapters_show_fp32 = mode == Mode::train && !used_[0] && !script_.step.rolls_out &&
                                    scenario_.behaviours.adapters_start_in_fp32;
      if (mode == Mode::generate) settings.new_tokens = scenario_.workload.new_tokens;
      std::vector<std::size_t>& tapes = traced.tapes.emplace_back();
      std::map<Count, std::size_t> prompt_of;
      for (const Count length : lengths) {
        settings.seq_len = length;
        out_.on_behalf_of(traced.owner, [&] {
          if (!in_stretches || !is_sampled(chunk.model().facts(), settings.new_tokens))
            return tapes.push_back(chunk.trace(settings));
          if (const auto known = prompt_of.find(length); known != prompt_of.end())
            return tapes.push_back(known->second);
          auto [prompt, rest] = trace_generation(chunk, settings);
          prompt_of[length] = prompt;
          tapes.push_back(prompt);
          traced.stretches[prompt] = std::move(rest);
        });
      }
    }
    batches.forwards.push_back(std::move(traced));
  };
  for (const BatchAction& action : actions) {
    if (const auto* forward = std::get_if<Forward>(&action)) {
      add(*forward, forward->with_gradients ? Mode::train : Mode::eval, phase);
    } else if (const auto* generate = std::get_if<Generate>(&action)) {
      add({generate->participant, generate->samples}, Mode::generate, Phase::generate,
          !generate->every_token);
    } else {
      const Chunks* chunks = &participants_.at(std::get<Backward>(action).participant);
      const auto saved = std::ranges::find_if(batches.forwards, [&](const TracedAction& traced) {
        return traced.chunks == chunks && traced.has_backward;
      });
      ensure(saved != batches.forwards.end(), "a Backward follows a Forward with gradients");
      batches.backwards.push_back(saved - batches.forwards.begin());
    }
  }
  return batches;
}

void Driver::run(const Batches& batches) {
  Predictions predictions(participants_.front().back().stage());
  run_micro_batches(batches, predictions);
  predictions.finish();
}

void Driver::run_micro_batches(const Batches& batches, Predictions& predictions) {
  const Strategy& strategy = scenario_.strategy;
  const PipelineShape shape{strategy.pp, strategy.virtual_stages, batches.count};
  const bool has_backward = !batches.backwards.empty();
  const std::vector<Task> tasks = has_backward
                                      ? training_schedule(strategy.pipeline_schedule, shape, rank_)
                                      : forward_schedule(shape);
  const TracedAction& first = batches.forwards.front();
  out_.phase(first.phase);

  std::vector<Bytes> arrivals[2];
  for (const Task& task : tasks) {
    const BoundTape& bound = first.chunk(task).tape(first.tape(task));
    const BufferId arrival = task.backward ? bound.output_gradient : bound.stage_input;
    if (exists(arrival))
      arrivals[task.backward].push_back(out_.program().buffers[index(arrival)].bytes);
  }
  activations_.expect(std::move(arrivals[0]));
  gradients_.expect(std::move(arrivals[1]));

  const auto run_task = [&](const Task& task) {
    if (task.backward) {
      for (const std::size_t saved : batches.backwards) run_backward(batches.forwards[saved], task);
    } else {
      for (const TracedAction& action : batches.forwards) {
        out_.on_behalf_of(action.owner, [&] { run_forward(action, task, predictions); });
      }
    }
  };
  // Equal tasks share a block, which each runs in the frame of its own micro-batch.
  std::vector<Frames> frames(shape.chunks, Frames(shape.micro_batches));
  program::BlockPool pool(out_);
  emit_with_loop(out_, out_.collect([&] {
    for (const Task& task : tasks) {
      first_use(task.backward);
      Frames& chunk = frames[task.chunk];
      std::uint32_t frame = 0;
      if (has_backward) {
        frame = task.backward ? chunk.close(task.micro_batch) : chunk.open(task.micro_batch);
      }
      out_.call(pool.intern(out_.collect([&] { run_task(task); })), frame);
    }
  }));
  activations_.finish_send();
  gradients_.finish_send();
  for (const Frames& chunk : frames) {
    out_.program().frames = std::max(out_.program().frames, chunk.count());
  }
}

void Driver::run_forward(const TracedAction& action, const Task& task, Predictions& predictions) {
  Replay& chunk = action.chunk(task);
  const BoundTape& bound = chunk.tape(action.tape(task));
  // Moving a batch to the GPU waits for the stream, and so does a pipeline's exchange unless it
  // overlaps (Megatron's batch_p2p_sync).
  const bool blocking = scenario_.strategy.virtual_stages == 1;

  out_.phase(action.phase);
  if (!blocking) {
    chunk.hooks().prefetch();
    if (task.chunk + 1 < std::ssize(*action.chunks))
      (*action.chunks)[task.chunk + 1].hooks().prefetch();
  }
  if (exists(bound.stage_input)) activations_.take(bound.stage_input);
  if (blocking) out_.sync(Stream::compute);
  if (!exists(bound.stage_input)) out_.host_ops(scenario_.behaviours.host_work.micro_batch);
  out_.call(chunk.lower(action.tape(task), {.saves = action.has_backward}));
  if (const auto rest = action.stretches.find(action.tape(task)); rest != action.stretches.end()) {
    for (const Stretch& stretch : rest->second) chunk.repeat(stretch.tape, {}, stretch.passes);
  }
  if (exists(bound.stage_output)) activations_.send(bound.stage_output);
  if (exists(bound.logits)) predictions.add(bound.logits);
  if (!action.has_backward) release(bound);
}

void Driver::run_backward(const TracedAction& action, const Task& task) {
  Replay& chunk = action.chunk(task);
  const BoundTape& bound = chunk.tape(action.tape(task));
  const Strategy& strategy = chunk.stage().scenario.strategy;
  const bool last = task.micro_batch + 1 == std::ssize(action.tapes[task.chunk]);

  out_.phase(Phase::backward);
  if (exists(bound.output_gradient)) gradients_.take(bound.output_gradient);
  if (strategy.virtual_stages == 1 && strategy.pp > 1) out_.sync(Stream::compute);
  out_.call(chunk.lower(action.tape(task), {true, last || !*strategy.no_sync, last}));
  if (exists(bound.output_gradient)) out_.free(bound.output_gradient);
  if (exists(bound.input_gradient)) gradients_.send(bound.input_gradient);
  release(bound);
}

void Driver::release(const BoundTape& bound) {
  for (const BufferId buffer : {bound.stage_input, bound.loss}) {
    if (exists(buffer)) out_.free(buffer);
  }
}

// cuBLAS takes a workspace for each thread that calls it: the script's and autograd's.
void Driver::first_use(bool backward) {
  if (std::exchange(used_[backward], true)) return;
  if (!backward) for_each_chunk([](Replay& chunk) { chunk.hooks().lazy_initialise(); });
  out_.alloc({platform_.blas_workspace, unscoped("cuBLAS workspace"), Category::workspace});
}

void Driver::update(Chunks& chunks) {
  for (Replay& chunk : chunks) chunk.hooks().finish_gradients();
  for (Replay& chunk : chunks) {
    for (const ParamId id : chunk.stage().trained) {
      if (chunk.stage()[id].tied_across_stages) sum_with_other_end(chunk.stage(), id);
    }
  }
  out_.phase(Phase::optimizer);
  // The gradient norm needs every stage, so no stage starts its update early.
  chunks.front().stage().emit.collective({TransferKind::all_reduce, size_of(Dtype::fp32)},
                                         unscoped("gradient norm"), mesh_.pipeline(),
                                         Stream::compute);
  for (Replay& chunk : chunks) chunk.hooks().step();
  out_.host_ops(scenario_.behaviours.host_work.step);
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
  for_each_chunk([&](Replay& chunk) { all.push_back(chunk.stage().emit.state); });
  return all;
}

}  // namespace shardsim::job
