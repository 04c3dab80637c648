#include "sim/analysis/error_sources.hpp"

#include <array>

namespace shardsim::analysis {
namespace {

struct SiteAdvice {
  const char *name, *doing;
  std::array<const char*, 2> remedies;
};

/// In the order of OomMessage::Site.
constexpr auto site_advice = std::to_array<SiteAdvice>({
    {"unknown", "", {}},
    {"attention",
     "attention",
     {"Use flash attention. Eager attention stores a score for every pair of tokens, and so does "
      "sdpa when a mask or the dtype keeps it from its fused kernels.",
      "Shorten the sequences, or for images and video use fewer pixels or frames."}},
    {"loss",
     "the loss, whose logits take tokens x vocabulary",
     {"Fuse the loss with the last layer, as Liger and Cut Cross Entropy do.",
      "Lower the micro-batch and accumulate, or shorten the sequences."}},
    {"optimizer",
     "the optimizer's step, which a smaller batch does not relieve",
     {"Shard or offload the optimizer state, or keep it in 8 bits.",
      "Use the fused optimizer, which needs no temporary copies."}},
    {"backward",
     "backward",
     {"Lower the micro-batch and accumulate, checkpoint activations, or fuse the loss.",
      "If it fails at a micro-batch of 1 too, shard the gradients and the optimizer state."}},
    {"loading",
     "loading the model, which a smaller batch does not relieve",
     {"Load the weights in 16 bits, or quantised.",
      "Build the model sharded, with zero.Init or FSDP's efficient loading, and do not move it to "
      "the GPU first."}},
    {"generation",
     "generation",
     {"Generate fewer sequences at once, or shorter ones.",
      "If vLLM shares the GPU, lower its gpu_memory_utilization or let it sleep."}},
    {"evaluation",
     "evaluation",
     {"Reduce the logits to predictions at once (preprocess_logits_for_metrics), or set "
      "eval_accumulation_steps.",
      "Lower the evaluation's batch size."}},
});

void explain_kill(Diagnosis& diagnosis) {
  const OomMessage& message = diagnosis.message;
  diagnosis.cause = Cause::host;
  diagnosis.explanation =
      message.is_certain
          ? "Host RAM, not the GPU: the process was killed for the memory that it used"
          : "Most likely host RAM, not the GPU: the process got SIGKILL, which is "
            "how the kernel's OOM killer ends one";
  if (message.host_used && message.host_capacity) {
    diagnosis.explanation +=
        fmt::format(", with {} of the node's {} taken", format_bytes(*message.host_used),
                    format_bytes(*message.host_capacity));
  }
  diagnosis.explanation += '.';
  diagnosis.remedies = {
      "If it comes while loading, every rank holds its own copy of the model: load it in 16 bits, "
      "sharded or on one rank.",
      "If it comes later, offload less, save a sharded checkpoint, or use fewer data-loader "
      "workers.",
      "Under Slurm or in a container, raise the job's own limit (--mem, --memory)."};
  if (!message.is_certain)
    diagnosis.remedies.insert(diagnosis.remedies.begin(),
                              "Confirm it with `dmesg -T | grep -i 'out of memory'`.");
}

}  // namespace

void explain_source(Diagnosis& diagnosis) {
  using Source = OomMessage::Source;
  const OomMessage& message = diagnosis.message;
  const char* other_jobs =
      "If it comes at start-up, look in nvidia-smi for other processes on that GPU.";
  diagnosis.cause = Cause::non_pytorch;
  switch (message.source) {
    case Source::killed:
      return explain_kill(diagnosis);
    case Source::host:
      diagnosis.cause = Cause::host;
      diagnosis.explanation =
          fmt::format("The host, not the GPU: the operating system refused {}.",
                      message.requested ? format_bytes(*message.requested) : "memory");
      diagnosis.remedies = {"Build the model sharded or on one rank, offload less, or add RAM."};
      return;
    case Source::async:
      diagnosis.cause = Cause::demand;
      diagnosis.explanation =
          "Real demand, as far as the message tells: the GPU is full under the cudaMallocAsync "
          "backend, where the allocator's settings have no effect.";
      diagnosis.remedies = {
          "Lower the micro-batch and accumulate, or checkpoint activations.",
          "For a message with figures, set PYTORCH_CUDA_ALLOC_CONF=backend:native."};
      return;
    case Source::bitsandbytes:
      diagnosis.explanation =
          "Non-PyTorch use: bitsandbytes failed to allocate, most often for a paged optimizer's "
          "state, which lies in CUDA's managed memory.";
      diagnosis.remedies = {
          "Use an optimizer that is not paged, such as adamw_bnb_8bit; under "
          "Windows and WSL, managed memory is limited.",
          other_jobs};
      return;
    case Source::nccl:
      diagnosis.explanation =
          "Non-PyTorch use: NCCL failed to allocate its buffers, which it does at a communicator's "
          "first use, and it cannot reclaim PyTorch's cache.";
      diagnosis.remedies = {
          "Call torch.cuda.empty_cache() before that collective, or leave about 1 GiB free.",
          "Call torch.cuda.set_device(local_rank) before the first collective.", other_jobs};
      return;
    default:
      diagnosis.explanation =
          "Non-PyTorch use: CUDA or cuBLAS failed to allocate outside PyTorch's allocator, whose "
          "cache they cannot reclaim. The message gives no figures.";
      diagnosis.remedies = {
          other_jobs, "If it comes at a first collective, call torch.cuda.empty_cache() before it.",
          "If it comes from pin_memory, it is the host that is short of page-locked memory."};
  }
}

void add_site(Diagnosis& diagnosis) {
  if (diagnosis.message.site == OomMessage::Site::unknown) return;
  const SiteAdvice& advice = site_advice[index(diagnosis.message.site)];
  diagnosis.explanation += fmt::format(" The traceback shows that it was in {}.", advice.doing);
  diagnosis.remedies.assign(advice.remedies.begin(), advice.remedies.end());
}

const char* name_of(OomMessage::Site site) { return site_advice[index(site)].name; }

}  // namespace shardsim::analysis
