#include "sim/analysis/diagnosis.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "sim/analysis/error_sources.hpp"
#include "sim/analysis/failure.hpp"
#include "sim/engine/allocator.hpp"
#include "sim/topology/gpu.hpp"

namespace shardsim::analysis {
namespace {

constexpr std::size_t suspects_kept = 8;

/// What a healthy process holds outside its allocator: the context, and NCCL buffers that grow
/// with the class of GPU.
Bytes usual_overhead(Bytes capacity) { return GiB + capacity / 32; }

/// Less than this, won back, would only move the failure to a later allocation.
Bytes worth_recovering(Bytes capacity) { return capacity / 32; }

void explain_demand(Diagnosis& diagnosis, Bytes room) {
  const OomMessage& message = diagnosis.message;
  diagnosis.cause = Cause::demand;
  if (*message.requested > room) {
    diagnosis.explanation =
        fmt::format("Real demand: one tensor of {} is larger than the {} that PyTorch can have.",
                    format_bytes(*message.requested), format_bytes(room));
    diagnosis.remedies = {
        "Find that tensor, often the logits or eager attention's scores, and shrink the batch or "
        "the length, or use a kernel that does not store it."};
    return;
  }
  diagnosis.explanation = fmt::format(
      "Real demand: live tensors take {} of the {} that PyTorch can have, and it needs {} more. "
      "With {} reserved but unused, allocator settings will not be enough.",
      format_bytes(*message.allocated), format_bytes(room), format_bytes(*message.requested),
      format_bytes(*message.reserved - *message.allocated));
  diagnosis.remedies = {"Lower the micro-batch and accumulate, or checkpoint activations.",
                        "Shard or offload the optimizer state and the weights."};
}

void explain_fragmentation(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  diagnosis.cause = Cause::fragmentation;
  diagnosis.explanation = fmt::format(
      "Fragmentation: {} is reserved but unused, enough to make room for the {} asked for, but it "
      "lies in pieces between live tensors.",
      format_bytes(*message.reserved - *message.allocated), format_bytes(*message.requested));
  diagnosis.remedies = {
      "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True (PyTorch 2.1 and "
      "later), or before 2.1 max_split_size_mb:512.",
      "Pad batches to a few fixed lengths, and run the longest first."};
}

void explain_outside_use(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  const Bytes others = message.other_processes.value_or(0);
  diagnosis.cause = Cause::non_pytorch;
  diagnosis.explanation = fmt::format(
      "Non-PyTorch use: {} of the GPU's {} is held outside this process's allocator{}.",
      format_bytes(*message.outside()), format_bytes(*message.capacity),
      others > 0 ? fmt::format(", {} of it by other processes", format_bytes(others)) : "");
  diagnosis.remedies = {
      "Look in nvidia-smi for other jobs and for ranks left over from an earlier run.",
      "Call torch.cuda.set_device(local_rank) first and load with map_location='cpu', so that "
      "ranks leave each other's GPUs alone.",
      "Stop other libraries in the process, such as TensorFlow, JAX or vLLM, from preallocating."};
}

void explain_limit(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  diagnosis.cause = Cause::limit;
  diagnosis.explanation =
      fmt::format("A limit: the GPU has {} free, but this process is allowed only {}.",
                  format_bytes(*message.free), format_bytes(*message.allowed));
  diagnosis.remedies = {"Raise or remove torch.cuda.set_per_process_memory_fraction."};
}

void explain_refusal_of_free_memory(Diagnosis& diagnosis) {
  diagnosis.cause = Cause::non_pytorch;
  diagnosis.explanation = fmt::format(
      "Not PyTorch's doing: the driver refused {} although it then reported {} free.",
      format_bytes(*diagnosis.message.requested), format_bytes(*diagnosis.message.free));
  diagnosis.remedies = {
      "Look for another process that held the memory for a moment, and for a "
      "limit set by the container, by MPS or by Windows."};
}

/// Windows' driver lends host RAM once the card is full, so the figures can exceed the card.
void explain_spilling(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  if (*message.allocated + *message.requested <= *message.capacity)
    return explain_fragmentation(diagnosis);
  diagnosis.cause = Cause::demand;
  diagnosis.explanation = fmt::format(
      "Real demand: live tensors take {}, and the card has {}. Windows or WSL was already spilling "
      "into host RAM, which is slow, until that ran out too.",
      format_bytes(*message.allocated), format_bytes(*message.capacity));
  diagnosis.remedies = {
      "Bring the job under the card's own size: lower the micro-batch or the "
      "length, checkpoint activations, or quantise the weights."};
}

/// The catalogue's GPUs whose memory is within what drivers and ECC change.
std::vector<std::string> gpus_of_capacity(Bytes capacity, const Library& library) {
  std::vector<std::pair<Bytes, std::string>> near;
  for (const std::string& name : library.names(PresetKind::gpu)) {
    const topology::Gpu gpu = topology::read_gpu(*library.preset(PresetKind::gpu, name), library);
    const Bytes gap = std::abs(gpu.memory - capacity);
    if (gap <= capacity / 40) near.emplace_back(gap, name);
  }
  std::ranges::sort(near);
  std::vector<std::string> names;
  names.reserve(near.size());
  for (const auto& [gap, name] : near) names.push_back(name);
  return names;
}

void explain_figures(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  const Bytes capacity = *message.capacity;
  const Bytes physical = *message.reserved + *message.free;
  const Bytes room = std::min(physical, message.allowed.value_or(physical));
  const Bytes needed = *message.allocated + *message.requested;
  const Bytes unused = *message.reserved - *message.allocated;
  const Bytes excess = *message.outside() - usual_overhead(capacity);
  const bool fragmented = needed <= room && unused >= worth_recovering(capacity);
  const bool crowded = needed <= physical + excess && excess >= worth_recovering(capacity);

  if (*message.reserved > capacity) return explain_spilling(diagnosis);
  if (*message.reserved + *message.requested <= room)
    return explain_refusal_of_free_memory(diagnosis);
  if (!fragmented && room < physical && needed <= physical) return explain_limit(diagnosis);
  if (crowded && (!fragmented || excess > unused)) return explain_outside_use(diagnosis);
  if (fragmented) return explain_fragmentation(diagnosis);
  explain_demand(diagnosis, room);
}

/// One buffer of each name and size that the program puts on a GPU.
std::vector<LiveTensors> device_tensors(const program::Program& program) {
  std::vector<bool> seen(program.buffers.size());
  std::map<Bytes, std::vector<engine::LiveBuffer>, std::greater<>> by_size;
  for (const program::Block& block : program.blocks) {
    for (const program::Instruction& instruction : block) {
      if (instruction.op != program::Op::alloc || seen[instruction.a]) continue;
      seen[instruction.a] = true;
      const program::Buffer& buffer = program.buffers[instruction.a];
      if (buffer.space != program::Space::device || buffer.bytes == 0) continue;
      by_size[buffer.bytes].push_back({program::BufferId{instruction.a}});
    }
  }
  std::vector<LiveTensors> tensors;
  for (const auto& [bytes, buffers] : by_size) {
    for (const LiveTensors& group : group_by_name(program, buffers)) {
      tensors.push_back({group.name, group.category, 1, bytes});
    }
  }
  return tensors;
}

/// The message gives the size of the segment, not of the tensor, and to two decimals.
Suspects tensors_of_size(const Run& run, Bytes requested) {
  std::vector<LiveTensors> tensors = device_tensors(run.job.program);
  const engine::CachingAllocator allocator(run.setup.scenario.allocator, engine::unlimited, 1);
  const std::string printed = format_bytes(requested);
  const auto differs = [&](const LiveTensors& tensor) {
    const Bytes segment = allocator.segment_size(allocator.rounded(tensor.bytes));
    return format_bytes(segment) != printed && format_bytes(tensor.bytes) != printed;
  };
  const bool exact = !std::all_of(tensors.begin(), tensors.end(), differs);
  if (exact) {
    std::erase_if(tensors, differs);
  } else {
    std::stable_sort(tensors.begin(), tensors.end(), [requested](const auto& a, const auto& b) {
      return std::abs(a.bytes - requested) < std::abs(b.bytes - requested);
    });
    tensors.resize(std::min(tensors.size(), suspects_kept));
  }
  return {exact, std::move(tensors)};
}

}  // namespace

std::optional<Bytes> OomMessage::outside() const {
  if (!capacity || !free || !reserved) return std::nullopt;
  return std::max<Bytes>(0, *capacity - *free - *reserved);
}

Diagnosis diagnose(const OomMessage& message, const Library& library) {
  Diagnosis diagnosis{.message = message};
  if (message.capacity) diagnosis.likely_gpus = gpus_of_capacity(*message.capacity, library);
  if (message.source != OomMessage::Source::allocator) {
    explain_source(diagnosis);
  } else if (message.outside() && message.allocated && *message.allocated <= *message.reserved) {
    explain_figures(diagnosis);
  } else {
    diagnosis.explanation = fmt::format(
        "The message asks for {}, but its other figures are missing or contradict each other.",
        format_bytes(*message.requested));
    diagnosis.remedies = {
        "Paste the whole message. PyTorch 2.3 cuts it short by itself; there, "
        "print torch.cuda.memory_summary() when the error is raised."};
  }
  if (diagnosis.cause == Cause::demand) add_site(diagnosis);
  return diagnosis;
}

void compare_with(const Run& run, Diagnosis& diagnosis) {
  diagnosis.simulated = summarize(run);
  if (diagnosis.message.source == OomMessage::Source::allocator) {
    diagnosis.suspects = tensors_of_size(run, *diagnosis.message.requested);
  }
}

const char* name_of(Cause cause) {
  return std::array{
      "demand", "fragmentation", "non_pytorch", "limit", "host", "unknown"}[index(cause)];
}

Value to_value(const Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  const auto figure = [](auto number) { return number ? Value::integer(*number) : Value(); };
  Value::List remedies, tensors, gpus;
  for (const std::string& name : diagnosis.likely_gpus) gpus.push_back(Value::text(name));
  for (const std::string& remedy : diagnosis.remedies) remedies.push_back(Value::text(remedy));
  for (const LiveTensors& tensor : diagnosis.suspects.tensors) {
    tensors.push_back(Value::map({{"name", Value::text(tensor.name)},
                                  {"category", Value::text(name_of(tensor.category))},
                                  {"bytes", Value::integer(tensor.bytes)},
                                  {"exact", Value::boolean(diagnosis.suspects.exact)}}));
  }
  return Value::map({
      {"cause", Value::text(name_of(diagnosis.cause))},
      {"explanation", Value::text(diagnosis.explanation)},
      {"remedies", Value::list(std::move(remedies))},
      {"site",
       message.site == OomMessage::Site::unknown ? Value() : Value::text(name_of(message.site))},
      {"gpu", figure(message.gpu)},
      {"likely_gpus", Value::list(std::move(gpus))},
      {"host_used_bytes", figure(message.host_used)},
      {"host_capacity_bytes", figure(message.host_capacity)},
      {"requested_bytes", figure(message.requested)},
      {"capacity_bytes", figure(message.capacity)},
      {"free_bytes", figure(message.free)},
      {"allocated_bytes", figure(message.allocated)},
      {"reserved_bytes", figure(message.reserved)},
      {"allowed_bytes", figure(message.allowed)},
      {"outside_bytes", figure(message.outside())},
      {"other_processes_bytes", figure(message.other_processes)},
      {"tensors", Value::list(std::move(tensors))},
      {"summary", diagnosis.simulated ? to_value(*diagnosis.simulated) : Value()},
  });
}

}  // namespace shardsim::analysis
