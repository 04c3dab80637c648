// Tensors kept for backward, on the device or under `offload.activations` in pinned host memory.
#pragma once

#include <map>
#include <vector>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct Saved {
  Tensor tensor;     ///< Without its storage while that is on the host.
  int offload = -1;  ///< The copy on the host.
};

/// As torch.autograd.graph.save_on_cpu(pin_memory=True), whose copies block the compute stream,
/// except that weights stay and a storage that is saved twice moves once.
class Saver {
 public:
  explicit Saver(Trace& trace);

  [[nodiscard]] Saved pack(const Tensor& tensor);
  /// Makes `saved.tensor` usable.
  void unpack(Saved& saved);
  void release(Saved& saved);

 private:
  struct Offload {
    StorageRef host, device;
    int users = 0;
  };

  Trace& trace_;
  bool offloading_;
  std::vector<Offload> offloads_;
  std::map<TensorId, int> offload_of_;
};

}  // namespace shardsim::model
