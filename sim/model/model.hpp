// The model as the rest of the simulator sees it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/model/tape.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::model {

/// Facts about the whole model, whatever the parallel layout.
struct Facts {
  std::string architecture;
  Count parameters = 0, trainable_parameters = 0;
  int layers = 0;  ///< Repeated blocks, which a pipeline divides.
  Count hidden = 0, heads = 0, kv_heads = 0, experts = 0, vocabulary = 0;  ///< 0 where absent.
  Count max_positions = 0;  ///< The limit that learned positions set; 0 when there is none.
  bool takes_tokens = true;
  bool takes_images = false;  ///< Beside its tokens.
  Count image_tokens = 0;     ///< That one image of the workload's size becomes.
  bool has_scans = false;     ///< Gated delta nets or Mamba, which `kernels: fused` speeds up.
  bool traced = false;
  bool decoder_only = true;
  bool has_liger_kernels = false;  ///< `use_liger_kernel` replaces this architecture's modules.
  /// What the workload's open keys resolve to.
  Head head = Head::usual;
  Count seq_len = 0;
  std::vector<Count> input_shape;
  std::vector<std::string> warnings;
};

/// What the framework decides about one micro-batch. Everything else comes from the scenario.
struct TraceSettings {
  int stage = 0;  ///< Among the pp x virtual_stages stages.
  Mode mode = Mode::train;
  Count micro_batch = 1;
  Count seq_len = 0;
  /// The dtypes in which forward finds the weights.
  Dtype trainable = Dtype::fp32, frozen = Dtype::fp32, adapters = Dtype::fp32;
  std::optional<Dtype> autocast;
  bool gradients_in_place = false;  ///< Matmuls add weight gradients into the framework's buffer.
  bool keep_logits = false;
  bool adapters_off = false;        ///< peft's `disable_adapter()`.
  bool adapters_show_fp32 = false;  ///< See `Behaviours::adapters_start_in_fp32`.
  /// Of a generation: its passes, and whether a cache holds `seq_len` tokens already.
  Count new_tokens = 1;
  bool resumes = false;
  bool every_layer =
      false;  ///< The plain twin: traces alike layers one by one, to the same effect.

  bool operator==(const TraceSettings&) const = default;
};

/// Null for a layer graph or an architecture that is built in. For any other config, a text that
/// says so, at the place of its `model_type`.
Value why_not_built_in(const Value& document);

/// One row of `show --layers`.
struct LayerRow {
  std::string name;
  Count parameters = 0, forward_flops = 0;
  Bytes saved_bytes = 0;
};

/// The operator graph of a scenario's model, with LoRA, quantisation and sharding applied.
class Model {
 public:
  /// Reads `scenario.model`, the workload, the behaviours, and of the strategy the activation
  /// offload and the tensor, context, expert and pipeline layout. Throws InputError.
  explicit Model(const Scenario& scenario);

  /// Whether `scenario` would build this same model.
  [[nodiscard]] bool is_of(const Scenario& scenario) const;
  /// The same model, which keeps its first tapes for when they are asked for again.
  [[nodiscard]] Model keeping_tapes() const;

  [[nodiscard]] const Facts& facts() const;
  [[nodiscard]] const Weights& weights(int stage) const;
  [[nodiscard]] Tape trace(const TraceSettings& settings) const;
  [[nodiscard]] std::vector<LayerRow> layer_table(const TraceSettings& settings) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
  bool keeps_tapes_ = false;
};

}  // namespace shardsim::model
