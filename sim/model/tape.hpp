// What the model hands to the frameworks: the parameters that one rank holds, and a tape of
// everything that PyTorch does for one micro-batch, in the order that the host issues it.
#pragma once

#include <string>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/work.hpp"

namespace shardsim::model {

enum class ModuleId : std::uint32_t {};
enum class ParamId : std::uint32_t {};
enum class TensorId : std::uint32_t {};

/// A node of the nn.Module tree. Parents come before their children; module 0 is the root.
struct Module {
  std::string name;  ///< Dotted, as in `model.layers.3.mlp.up_proj`.
  ModuleId parent = no<ModuleId>;
  bool layer = false;     ///< A repeated block: the unit of checkpointing and of `wrap: layer`.
  bool own_unit = false;  ///< FSDP wraps it by itself, whatever the policy.
  bool leaf = false;      ///< ZeRO-3 gathers all its weights at once, and hooks nothing inside it.
  ModuleId tied_to = no<ModuleId>;  ///< The module whose weight it reads, if the stage holds that.
};

/// One rank's share of a parameter after tensor and expert parallelism, before any data-parallel
/// sharding. A tied weight appears once, in the module that registers it first.
struct Parameter {
  std::string name;  ///< Within its module, as in `weight`.
  ModuleId module{};
  Count elements = 0;
  Count whole_elements = 0;  ///< Before tensor and expert parallelism.
  Count rows = 0;            ///< The first dimension, along which FSDP2 shards.
  Count expert_rows = 0;     ///< The second, where the first counts experts.
  bool trainable = true;
  bool adapter = false;  ///< LoRA.
  bool expert = false;   ///< Split over the expert axis.
  /// Autograd saves its transpose, which keeps the storage when `.data` is replaced.
  bool saved_as_view = false;
  bool tied_across_stages = false;  ///< The first and the last pipeline stage each hold a copy.
  Bytes quantized_bytes = 0;        ///< The packed weight; 0 unless quantised.
  Bytes quantization_state = 0;     ///< Its scales, which no framework shards.
};

/// A registered buffer, such as batch-norm statistics or rotary frequencies.
struct ModuleBuffer {
  ModuleId module{};
  Bytes bytes = 0;
  Count shared_width = 0;  ///< If not 0, a stage holds one buffer for all of this width and size.
};

/// The part of the model in one pipeline stage, in registration order.
struct Weights {
  std::vector<Module> modules;
  std::vector<Parameter> parameters;
  std::vector<ModuleBuffer> buffers;
  Count model_elements = 0;  ///< Of all stages, before tensor and expert parallelism.
};

/// The mesh axes over which the model itself communicates.
enum class Axis : std::uint8_t { tensor, context, expert };

/// What a tape calls the keys or the values that attention has cached.
inline constexpr const char* kv_cache_name = "KV cache";
/// And what a generation that `resumes` finds in a layer's cache.
inline constexpr const char* earlier_cache_name = "earlier cache";

/// One storage.
struct TapeTensor {
  Bytes bytes = 0;
  const char* name = "";  ///< Static text, such as "attention scores".
  ModuleId module{};
  Category category = Category::activations;
  bool on_host = false;  ///< Pinned: an offloaded activation.
};

struct TapeKernel {
  Kernel kernel;
  const char* name = "";  ///< Static text, such as "mm".
};

struct TapeTransfer {
  Transfer transfer;  ///< A collective, or the `upload` or `download` of an offloaded activation.
  Axis axis = Axis::tensor;
  /// Whether the kernels that follow run beside it, up to the next `join`.
  bool overlapped = false;
  /// Of a `send` between the GPUs of one process: how far off the other is, and which end this is.
  int peer = 0;
  bool receives = false;
};

enum class Action : std::uint8_t {
  alloc,      ///< `subject` is a tensor. Each is allocated once and freed, or given away, once.
  free,       ///< `subject` is a tensor.
  kernel,     ///< `subject` indexes `kernels`.
  transfer,   ///< `subject` indexes `transfers`.
  join,       ///< Later kernels wait for the overlapped transfers so far.
  host_sync,  ///< The host reads a value, such as the experts' token counts.
  /// `subject` is a module that `ModelPart::bracketed` lists: its forward, or its backward,
  /// starts. Backward brackets follow the gradient: they open when it reaches the module's output
  /// and close after its last `gradient`. They nest. Both kinds occur for frozen modules too.
  enter,
  exit,
  /// Bracket a forward that is repeated during backward; `enter` and `exit` in it are forward ones.
  recompute_begin,
  recompute_end,
  /// `subject` is a parameter that the module just entered reads but does not own: a tied weight.
  borrow,
  /// AccumulateGrad: `tensor`, the whole gradient of parameter `subject` for this micro-batch, is
  /// given to the framework. It is `no<TensorId>` under `TraceSettings::gradients_in_place`.
  gradient,
};

struct Event {
  Action action{};
  std::uint32_t subject = 0;
  TensorId tensor = no<TensorId>;
};

/// One micro-batch through one stage. Forward and backward together leave nothing allocated but
/// the gradients and the tensors named below.
struct Tape {
  std::vector<TapeTensor> tensors;
  std::vector<TapeKernel> kernels;
  std::vector<TapeTransfer> transfers;
  std::vector<Event> forward;   ///< For generation, the prompt's pass and then each token's.
  std::vector<Event> backward;  ///< Empty unless training.

  std::vector<Bytes> batch;  ///< Inputs and labels: on the GPU beforehand, and not in `tensors`.

  // What crosses a pipeline boundary. The caller allocates and frees `stage_input` and
  // `output_gradient`, which it receives. It frees `stage_output` and `input_gradient`, which the
  // tape allocates, once they are sent.
  TensorId stage_input = no<TensorId>, stage_output = no<TensorId>;
  TensorId output_gradient = no<TensorId>, input_gradient = no<TensorId>;

  /// Under `TraceSettings::keep_logits`, left for the caller to free.
  TensorId logits = no<TensorId>;
  /// Under `Behaviours::keeps_outputs`, the logits, which the caller frees after the next forward.
  TensorId kept_output = no<TensorId>;
  /// Alive after forward and left for the caller to free; none when there is no loss.
  TensorId loss = no<TensorId>;
};

}  // namespace shardsim::model
