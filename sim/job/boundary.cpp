#include "sim/job/boundary.hpp"

namespace shardsim::job {

Boundary::Boundary(program::Builder& out, const Strategy& strategy, const Mesh& mesh, bool backward)
    : out_(out),
      axis_(mesh.pipeline()),
      backward_(backward),
      overlapped_(strategy.virtual_stages > 1),  // Megatron's overlap_p2p_comm needs interleaving.
      sending_(backward ? Stream::send_previous : Stream::send_next),
      receiving_(backward ? Stream::receive_next : Stream::receive_previous),
      event_(out.event()) {
  // In a ring of two, both directions join the same pair of ranks and must not share an order.
  if (backward && overlapped_ && axis_.size == 2) axis_.name = "pipeline backward";
}

const Boundary::Channel& Boundary::channel(Bytes bytes) {
  if (const auto known = channels_.find(bytes); known != channels_.end()) return known->second;
  const char* name = backward_ ? "pipeline gradient" : "pipeline activation";
  const program::GroupId group = out_.group(axis_.name, axis_.stride, axis_.size);
  const auto operation = [&](program::Op op, Stream stream, int peer) {
    const program::TransferOp transfer{{TransferKind::send, bytes}, name, group, peer};
    return program::Instruction{op, stream,
                                append<std::uint32_t>(out_.program().transfers, transfer),
                                static_cast<std::uint32_t>(no<program::ScopeId>)};
  };
  const int onward = backward_ ? -1 : 1;
  const Buffer message{bytes, unscoped(name), Category::activations};
  return channels_[bytes] = {out_.declare(message), out_.declare(message),
                             operation(program::Op::transfer, sending_, onward),
                             operation(program::Op::receive, receiving_, -onward)};
}

void Boundary::expect(std::vector<Bytes> sizes) {
  expected_ = std::move(sizes);
  next_ = 0;
  post();
}

void Boundary::post() {
  if (next_ == expected_.size()) return;
  const Channel& incoming = channel(expected_[next_]);
  out_.alloc(incoming.inbox);
  order(receiving_, Stream::compute);
  out_.emit(incoming.receive);
}

void Boundary::take(BufferId tensor) {
  order(Stream::compute, receiving_);
  out_.move(channel(expected_[next_++]).inbox, tensor);
  post();
}

// Megatron's schedules.py keeps one handle in each direction, and waits for it at the next send.
void Boundary::send(BufferId tensor) {
  finish_send();
  const Channel& outgoing = channel(out_.program().buffers[index(tensor)].bytes);
  out_.move(tensor, in_flight_ = outgoing.outbox);
  order(sending_, Stream::compute);
  out_.reads(in_flight_, sending_);
  out_.emit(outgoing.send);
  if (!overlapped_) finish_send();
}

void Boundary::finish_send() {
  if (in_flight_ == no<BufferId>) return;
  order(Stream::compute, sending_);
  out_.free(std::exchange(in_flight_, no<BufferId>));
}

void Boundary::order(Stream waiter, Stream stream) {
  out_.record(event_, stream);
  out_.wait(waiter, event_);
}

}  // namespace shardsim::job
