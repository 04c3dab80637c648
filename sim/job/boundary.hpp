// What crosses one rank's pipeline boundaries in one direction: activations or their gradients.
#pragma once

#include <map>
#include <vector>

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

class Boundary {
 public:
  Boundary(program::Builder& out, const Strategy& strategy, const Mesh& mesh, bool backward);

  /// Names the sizes of the tensors that will arrive, in order. Each receive is posted as soon as
  /// the one before it is taken, so that a sender never waits for the receiver's compute.
  void expect(std::vector<Bytes> sizes);
  /// Compute waits for the next arrival, which becomes `tensor`.
  void take(BufferId tensor);
  /// Sends `tensor` and frees it: at once, or where sends overlap, before the next.
  void send(BufferId tensor);
  /// Waits for a send that overlaps, and frees its tensor.
  void finish_send();

 private:
  /// The table entries for one size are shared, so that equal micro-batches give equal code.
  struct Channel {
    BufferId inbox, outbox;
    program::Instruction send, receive;
  };
  const Channel& channel(Bytes bytes);
  void post();
  void order(Stream waiter, Stream stream);

  program::Builder& out_;
  MeshAxis axis_;
  bool backward_, overlapped_;
  Stream sending_, receiving_;
  EventId event_;
  std::map<Bytes, Channel> channels_;
  std::vector<Bytes> expected_;
  std::size_t next_ = 0;
  BufferId in_flight_ = no<BufferId>;
};

}  // namespace shardsim::job
