#include "sim/job/replay.hpp"

#include <algorithm>

#include "sim/job/framework_spec.hpp"
#include "sim/job/lower.hpp"

namespace shardsim::job {
namespace {

using model::Action;

/// A job with few tapes comes back to them, and the stage refers to the first. Those beyond this
/// many share their rows, and are dropped after each step.
constexpr std::size_t few_tapes = 16;

/// The share of a kernel's FLOPs that MFU counts. As in PaLM (Chowdhery et al. 2022), a causal mask
/// earns no discount, but a window does. One of the five matmuls in fused attention's backward
/// recomputes the scores.
double counted_share(const Kernel& kernel) {
  const bool backward = kernel.kind == KernelClass::attention_backward;
  if (!backward && kernel.kind != KernelClass::attention) return 1;
  return std::min(1.0, 2.0 * kernel.useful) * (backward ? 0.8 : 1);
}

/// Those of an average rank, although the tape gives experts the load of the busiest.
double model_flops(const PipelineStage& stage, const model::Tape& tape) {
  const double imbalance =
      std::min<double>(stage.scenario.workload.routing_imbalance, stage.scenario.strategy.ep);
  double total = 0;
  bool repeated = false;
  std::vector<ModuleId> open{root_module};
  for (const auto* events : {&tape.forward, &tape.backward}) {
    for (const model::Event& event : *events) {
      if (event.action == Action::recompute_begin) repeated = true;
      if (event.action == Action::recompute_end) repeated = false;
      if (event.action == Action::enter) open.push_back(ModuleId{event.subject});
      if (event.action == Action::exit) open.pop_back();
      if (event.action != Action::kernel || repeated) continue;
      const Kernel& kernel = tape.kernels[event.subject].kernel;
      if (kernel.flops == 0) continue;
      const std::vector<ParamId>& read = stage.read_by(open.back());
      const double load = !read.empty() && stage[read.front()].expert ? imbalance : 1;
      total += counted_share(kernel) * static_cast<double>(kernel.flops) / load;
    }
  }
  return total;
}

/// Frameworks learn the order of the modules from it, so of a generation it has a token's pass too.
std::deque<BoundTape> first_tape(const Scenario& scenario, const model::Model& model, int stage) {
  model::TraceSettings settings = trace_settings(scenario, model, stage);
  if (settings.mode == Mode::generate)
    settings.new_tokens = std::min<Count>(scenario.workload.new_tokens, 2);
  std::deque<BoundTape> tapes;
  tapes.push_back({settings, model.trace(settings)});
  return tapes;
}

/// A tape that resumes makes each layer's cache as it reaches the layer, but all were there before.
void put_caches_first(model::Tape& tape) {
  std::ranges::stable_partition(tape.forward, [&](const model::Event& event) {
    return event.action == Action::alloc &&
           std::string_view(tape.tensors[event.subject].name) == model::earlier_cache_name;
  });
}

/// Visits the first item of each row.
template <typename Item, typename Visit>
void each_row(const std::vector<Item>& items, const std::vector<std::uint32_t>& rows,
              const Visit& visit) {
  std::uint32_t next = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (rows[i] != next) continue;
    visit(items[i]);
    ++next;
  }
}

Space offload_space(const PipelineStage& stage) {
  return stage.scenario.behaviours.pins_offloaded_activations ? Space::pinned : Space::pageable;
}

const char* name_of(const model::TapeTransfer& transfer) {
  if (transfer.transfer.kind == TransferKind::download) return "offload activation";
  if (transfer.transfer.kind == TransferKind::upload) return "reload activation";
  if (transfer.axis == model::Axis::tensor) return "tensor parallel";
  return transfer.axis == model::Axis::context ? "context parallel" : "expert parallel";
}

}  // namespace

Replay::Replay(const Scenario& scenario, const Platform& platform, const model::Model& model,
               int stage, program::Builder& builder, int gpu)
    : model_(model),
      tapes_(first_tape(scenario, model, stage)),
      stage_(scenario, platform, model.weights(stage), tapes_.front().tape, builder, gpu),
      batch_(stage_.emit.cell()),
      output_(stage_.emit.cell()),
      hooks_(scenario.strategy.framework->wrap(stage_)) {
  bind(0);
}

std::size_t Replay::trace(const model::TraceSettings& settings) {
  for (std::size_t i = 0; i < tapes_.size(); ++i) {
    if (tapes_[i].settings == settings) return i;
  }
  tapes_.push_back({settings, model_.trace(settings)});
  bind(tapes_.size() - 1);
  return tapes_.size() - 1;
}

void Replay::prepare(std::size_t tape) {
  BoundTape& bound = tapes_[tape];
  hooks_->localise(bound.tape);
  if (bound.settings.resumes) put_caches_first(bound.tape);
  bound.rows =
      tape < few_tapes ? separate_rows(bound.tape) : shared_rows(bound.tape, stage_.weights);
}

void Replay::bind(std::size_t tape) {
  program::Builder& out = stage_.emit.out;
  program::Program& program = out.program();
  prepare(tape);
  BoundTape& bound = tapes_[tape];
  bound.first_buffer = static_cast<std::uint32_t>(program.buffers.size());
  each_row(bound.tape.tensors, bound.rows.tensors, [&](const model::TapeTensor& tensor) {
    out.declare({tensor.bytes, stage_.label(tensor.module, tensor.name), tensor.category,
                 tensor.on_host ? offload_space(stage_) : Space::device, true});
  });
  bound.first_kernel = static_cast<std::uint32_t>(program.kernels.size());
  each_row(bound.tape.kernels, bound.rows.kernels, [&](const model::TapeKernel& kernel) {
    program.kernels.push_back({kernel.kernel, kernel.name});
  });
  bound.stage_input = bound.buffer(bound.tape.stage_input);
  bound.stage_output = bound.buffer(bound.tape.stage_output);
  bound.output_gradient = bound.buffer(bound.tape.output_gradient);
  bound.input_gradient = bound.buffer(bound.tape.input_gradient);
  bound.logits = bound.buffer(bound.tape.logits);
  bound.loss = bound.buffer(bound.tape.loss);
  for (const Bytes bytes : bound.tape.batch) {
    bound.batch.push_back(out.declare({bytes, unscoped("batch"), Category::buffers}));
  }
  if (bound.tape.kept_output != no<model::TensorId>) {
    bound.kept_output = out.declare(
        {bound.tape.tensors[index(bound.tape.kept_output)].bytes, unscoped("kept output")});
  }
  bound.model_flops = model_flops(stage_, bound.tape);
  lowered_.emplace_back();
}

program::BlockId Replay::lower(std::size_t tape, const Pass& pass) {
  Emitter& emit = stage_.emit;
  for (const Lowered& known : lowered_[tape]) {
    if (known.pass == pass && known.before == emit.state) {
      emit.state = known.after;
      return known.block;
    }
  }
  if (BoundTape& bound = tapes_[tape]; bound.tape.forward.empty()) {
    bound.tape = model_.trace(bound.settings);
    prepare(tape);
  }
  Lowered fresh{pass, emit.state};
  // The probes measure the policy's activations, and so pass over what a step does before that.
  const bool probes = stage_.scenario.workload.objective == Objective::sft ||
                      tapes_[tape].settings.mode == Mode::train;
  fresh.block = emit.out.block([&] {
    // A phase also restarts the count of launches, which lets a repeated token's state recur.
    if (tapes_[tape].settings.resumes) emit.out.phase(Phase::generate);
    if (!pass.backward) {
      load_batch(tape);
      if (probes) emit.out.probe(program::Probe::before_forward);
    }
    if (!pass.unwrapped) hooks_->begin(pass);
    play(tapes_[tape], pass);
    if (!pass.unwrapped) hooks_->end(pass);
    if (pass.backward) return;
    keep_output(tape);
    if (probes) emit.out.probe(program::Probe::after_forward);
  });
  fresh.after = emit.state;
  return lowered_[tape].emplace_back(std::move(fresh)).block;
}

void Replay::drop_tapes() {
  for (std::size_t i = few_tapes; i < tapes_.size(); ++i) {
    model::Tape& tape = tapes_[i].tape;
    if (tape.forward.empty()) continue;
    // `clear` would keep the memory.
    tape.tensors = std::vector<model::TapeTensor>();
    tape.kernels = std::vector<model::TapeKernel>();
    tape.forward = std::vector<model::Event>();
    tape.backward = std::vector<model::Event>();
    tapes_[i].rows = {};
  }
}

void Replay::repeat(std::size_t tape, const Pass& pass, Count times) {
  Emitter& emit = stage_.emit;
  for (; times > 0; --times) {
    const Emitter::State before = emit.state;
    const program::BlockId block = lower(tape, pass);
    if (emit.state == before) return emit.out.repeat(block, times);
    emit.out.call(block);
  }
}

// A training loop's variable holds one batch until the next replaces it.
void Replay::load_batch(std::size_t tape) {
  Emitter& emit = stage_.emit;
  const auto held = static_cast<std::size_t>(emit[batch_]);
  if (held == tape + 1) return;
  for (const BufferId buffer : tapes_[tape].batch) emit.out.alloc(buffer);
  if (held > 0) {
    for (const BufferId buffer : tapes_[held - 1].batch) emit.out.free(buffer);
  }
  emit[batch_] = static_cast<std::int64_t>(tape + 1);
}

// `outputs = model(**batch)` drops the last output only once the new one exists.
void Replay::keep_output(std::size_t tape) {
  const BoundTape& bound = tapes_[tape];
  if (bound.kept_output == no<BufferId>) return;
  Emitter& emit = stage_.emit;
  const auto held = std::exchange(emit[output_], static_cast<std::int64_t>(tape + 1));
  if (held > 0) emit.out.free(tapes_[held - 1].kept_output);
  emit.out.move(bound.buffer(bound.tape.kept_output), bound.kept_output);
}

void Replay::play(const BoundTape& bound, const Pass& pass) {
  program::Builder& out = stage_.emit.out;
  Visit visit = pass.backward ? Visit::backward : Visit::forward;
  std::vector<ModuleId> open{root_module};
  for (const model::Event& event : pass.backward ? bound.tape.backward : bound.tape.forward) {
    switch (event.action) {
      case Action::alloc:
        out.alloc(bound.buffer(model::TensorId{event.subject}), Stream::compute,
                  stage_.label(bound.tape.tensors[event.subject].module, "").scope);
        break;
      case Action::free:
        // Its copies may still be queued.
        if (bound.tape.tensors[event.subject].on_host && offload_space(stage_) == Space::pinned) {
          out.record_stream(bound.buffer(model::TensorId{event.subject}), Stream::compute);
        }
        out.free(bound.buffer(model::TensorId{event.subject}));
        break;
      case Action::kernel:
        out.emit({program::Op::kernel, Stream::compute,
                  bound.first_kernel + bound.rows.kernels[event.subject],
                  static_cast<std::uint32_t>(stage_.label(open.back(), "").scope)});
        break;
      case Action::transfer: {
        const model::TapeTransfer& moved = bound.tape.transfers[event.subject];
        transfer(moved, stage_.label(open.back(), name_of(moved)));
        break;
      }
      case Action::join:
        for (const Stream stream : {Stream::model, Stream::copy}) {
          if ((unjoined_ >> index(stream) & 1U) != 0) out.wait(Stream::compute, stream);
        }
        unjoined_ = 0;
        break;
      case Action::host_sync:
        out.sync(Stream::compute);
        break;
      case Action::enter:
        open.push_back(ModuleId{event.subject});
        if (!pass.unwrapped) hooks_->enter(open.back(), visit, pass);
        break;
      case Action::exit:
        if (!pass.unwrapped) hooks_->exit(ModuleId{event.subject}, visit, pass);
        open.pop_back();
        break;
      case Action::recompute_begin:
        visit = Visit::recompute;
        break;
      case Action::recompute_end:
        visit = Visit::backward;
        break;
      case Action::borrow:  // PipelineStage::read_by has it.
        break;
      case Action::gradient:
        hooks_->gradient(ParamId{event.subject}, bound.buffer(event.tensor), pass);
        break;
    }
  }
}

// The process has one thread, so the receiving GPU's work is not launched before its input is
// there.
void Replay::hand_over(const model::TapeTransfer& transfer) {
  program::Builder& out = stage_.emit.out;
  const program::GroupId group = out.group("process", 1, stage_.platform.world_size);
  out.program().groups[index(group)].has_buffers = false;
  const Label label = unscoped("hidden states");
  if (transfer.receives) {
    out.receive(transfer.transfer.bytes, label, Stream::receive_previous, group, transfer.peer);
    return out.sync(Stream::receive_previous);
  }
  out.wait(Stream::send_next, Stream::compute);
  out.transfer(transfer.transfer, label, Stream::send_next, group, transfer.peer);
}

void Replay::transfer(const model::TapeTransfer& transfer, Label label) {
  if (transfer.transfer.kind == TransferKind::send) return hand_over(transfer);
  Emitter& emit = stage_.emit;
  const bool collective = is_collective(transfer.transfer.kind);
  Stream stream = Stream::compute;
  if (transfer.overlapped) {
    stream = collective ? Stream::model : Stream::copy;
    emit.out.wait(stream, Stream::compute);
    unjoined_ |= 1U << index(stream);
  }
  if (collective) {
    emit.collective(transfer.transfer, label, stage_.mesh.axis(transfer.axis), stream);
  } else if (transfer.transfer.kind == TransferKind::upload) {
    emit.upload(transfer.transfer.bytes, offload_space(stage_), label, stream);
  } else {
    emit.download(transfer.transfer.bytes, offload_space(stage_), label, stream);
  }
}

}  // namespace shardsim::job
