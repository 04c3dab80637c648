#include "sim/model/autograd/saved.hpp"

namespace shardsim::model {
namespace {

/// torchtune's `min_offload_size`.
constexpr Bytes smallest_offload = 1 * KiB;

}  // namespace

Saver::Saver(Trace& trace)
    : trace_(trace), offloading_(trace.strategy().offload.activations != Tier::none) {}

Saved Saver::pack(const Tensor& tensor) {
  Saved saved{tensor};
  const Storage& storage = *tensor.storage.get();
  if (!offloading_ || !trace_.modes.offloads || storage.kind != Storage::Kind::recorded ||
      storage.weight || storage.bytes < smallest_offload)
    return saved;

  const auto [entry, added] = offload_of_.emplace(storage.id, offloads_.size());
  if (added) {
    offloads_.push_back({.host = trace_.twin(storage, true)});
    trace_.transfer(TransferKind::download, storage.bytes, {});
  }
  saved.offload = entry->second;
  saved.tensor.storage = {};
  ++offloads_[saved.offload].users;
  return saved;
}

void Saver::unpack(Saved& saved) {
  if (saved.offload < 0) return;
  Offload& offload = offloads_[saved.offload];
  if (offload.device.get() == nullptr) {
    offload.device = trace_.twin(*offload.host.get(), false);
    trace_.transfer(TransferKind::upload, offload.host->bytes, {});
  }
  saved.tensor.storage = offload.device;
}

void Saver::release(Saved& saved) {
  saved.tensor.storage = {};
  if (saved.offload >= 0 && --offloads_[saved.offload].users == 0) offloads_[saved.offload] = {};
  saved.offload = -1;
}

}  // namespace shardsim::model
