// The state dict that one rank builds for a checkpoint.
#pragma once

#include <vector>

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

class StateDict {
 public:
  /// `leader` is the first rank of its pipeline stage.
  StateDict(Emitter& emit, const Save& save, bool leader);

  [[nodiscard]] const Save& settings() const { return save_; }
  /// False on the ranks that only take part in the gathers.
  [[nodiscard]] bool keeps_tensors() const { return keeps_; }
  /// Takes over a buffer that lives as long as the dict.
  void hold(BufferId buffer) { held_.push_back(buffer); }
  /// Adds a tensor that stays where it is, so that the dict need only refer to it.
  void add_resident(BufferId tensor);
  /// The same for a tensor that no other rank holds, which every rank writes for itself.
  void add_private(BufferId tensor);
  /// Adds a tensor that is on the GPU only for the moment, so that the dict needs its own copy.
  void add_gathered(Bytes bytes, Label label);
  /// All-gathers a sharded tensor and adds it.
  void gather(Bytes bytes, Label label, const MeshAxis& axis);
  /// The dict is written and dropped.
  void finish();

 private:
  void add(const Buffer& tensor);
  void to_host(Bytes bytes, Label label);

  Emitter& emit_;
  Save save_;
  bool keeps_;
  std::vector<BufferId> held_;
};

}  // namespace shardsim::job
