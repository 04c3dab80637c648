#include "sim/analysis/verdict.hpp"

#include <algorithm>

namespace shardsim::analysis {
namespace {

Verdict by_headroom(Bytes left, Bytes capacity, double margin) {
  return static_cast<double>(left) < margin * static_cast<double>(capacity) ? Verdict::marginal
                                                                            : Verdict::fits;
}

/// Host memory and disks have no cache to give back, so a peak above the capacity is a failure,
/// whether or not it is the first.
Verdict of_usage(const Usage& usage, double margin) {
  if (!usage.capacity) return Verdict::fits;
  if (usage.peak > *usage.capacity) return Verdict::fails;
  return by_headroom(*usage.capacity - usage.peak, *usage.capacity, margin);
}

Verdict of_gpu(const Summary& summary, double margin) {
  if (summary.oom && (summary.oom->device == Device::gpu || summary.spare < 0)) {
    return Verdict::fails;
  }
  return by_headroom(summary.spare, summary.capacity, margin);
}

/// It is 0.9 where the `margin` is just left, and a half where the device is just full.
double chance_of_room(Bytes used, std::optional<Bytes> capacity, double margin, double low) {
  if (!capacity || used <= 0) return 1;
  return Range{low, 1 / (1 - margin)}.share_below(static_cast<double>(*capacity) /
                                                  static_cast<double>(used));
}

/// `left`, or less if per_process_memory_fraction leaves less beside `reserved`.
Bytes within_share(Bytes left, Bytes reserved, Bytes capacity, const AllocatorSettings& allocator) {
  if (!allocator.per_process_memory_fraction) return left;
  const double allowed = *allocator.per_process_memory_fraction * static_cast<double>(capacity);
  return std::min(left, static_cast<Bytes>(allowed) - reserved);
}

}  // namespace

// Where device memory has been further off than the tensors, the excess was cache, which gives way.
Margins margins(const Setup& setup) {
  Margins found{.gpu = 1 - 1 / std::min(setup.ranges.device.high, setup.ranges.allocated.high)};
  // So few runs give their RAM that they may widen its margin, but not narrow it.
  found.host = std::max(found.host, 1 - 1 / setup.ranges.host.high);
  return found;
}

Bytes headroom(const engine::ClassResult& ranks, const AllocatorSettings& allocator) {
  // Paged memory fills what room there is, and gives way.
  const Bytes resident = ranks.peak_reserved + ranks.context + ranks.communicators;
  return within_share(ranks.capacity - std::min(ranks.peak_device, resident), ranks.peak_reserved,
                      ranks.capacity, allocator);
}

Bytes required_bytes(const engine::ClassResult& ranks) {
  return std::min(ranks.peak_device, ranks.peak_after_flush + ranks.context + ranks.communicators);
}

Bytes spare_bytes(const engine::ClassResult& ranks, const AllocatorSettings& allocator) {
  return within_share(ranks.capacity - required_bytes(ranks), ranks.peak_after_flush,
                      ranks.capacity, allocator);
}

void judge(Summary& summary, const Margins& margins) {
  summary.gpu_verdict = of_gpu(summary, margins.gpu);
  summary.host.verdict = of_usage(summary.host, margins.host);
  summary.nvme.verdict = of_usage(summary.nvme, margins.nvme);
  summary.verdict =
      summary.oom ? Verdict::fails
                  : std::max({summary.gpu_verdict, summary.host.verdict, summary.nvme.verdict});
  // An error that makes one device fuller tends to make the others so, and the fullest decides.
  summary.fit_probability = std::min(
      {chance_of_room(summary.capacity - summary.spare, summary.capacity, margins.gpu,
                      summary.ranges.allocated.low),
       chance_of_room(summary.host.peak, summary.host.capacity, margins.host,
                      summary.ranges.host.low),
       chance_of_room(summary.nvme.peak, summary.nvme.capacity, margins.nvme, 1 - margins.nvme),
       summary.oom ? 0.5 : 1});
}

}  // namespace shardsim::analysis
