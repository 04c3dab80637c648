#include "sim/job/generation.hpp"

#include <algorithm>
#include <map>

#include "sim/job/lengths.hpp"

namespace shardsim::job {
namespace {

/// The caching allocator rounds a large tensor's segment up to this.
constexpr Bytes segment_unit = 2 * MiB;
/// Each is a tape of about 10 KiB for each layer.
constexpr Count most_stretches_of_one_length = 256;

/// The most by which the largest tensor of one name grows between two passes.
Bytes growth(const model::Tape& early, const model::Tape& late) {
  std::map<const char*, std::pair<Bytes, Bytes>> largest;
  for (const model::TapeTensor& tensor : early.tensors)
    largest[tensor.name].first = std::max(largest[tensor.name].first, tensor.bytes);
  for (const model::TapeTensor& tensor : late.tensors)
    largest[tensor.name].second = std::max(largest[tensor.name].second, tensor.bytes);
  Bytes most = 0;
  for (const auto& [name, sizes] : largest) most = std::max(most, sizes.second - sizes.first);
  return most;
}

}  // namespace

bool is_sampled(const model::Facts& facts, Count new_tokens) {
  return facts.decoder_only && new_tokens > 2 * usual_stretches;
}

std::vector<Stretch> trace_stretches(Replay& model, model::TraceSettings settings, Count stretches,
                                     Count most_stretches) {
  const Count prompt = settings.seq_len, between = settings.new_tokens - 2;
  if (between < 0) return {};
  settings.new_tokens = 1;
  settings.resumes = true;
  const auto after = [&](Count cached) {
    settings.seq_len = cached;
    return settings;
  };
  // The last pass has the largest cache, and is simulated as it is.
  const std::size_t last = model.trace(after(prompt + between));
  if (stretches < most_stretches) {
    const Bytes grown =
        growth(model.model().trace(after(prompt)), model.model().trace(after(prompt + between)));
    stretches = std::clamp(ceil_div(grown, segment_unit), stretches, most_stretches);
  }
  std::vector<Stretch> all;
  for (Count i = 0; i < stretches; ++i) {
    const Count from = between * i / stretches, to = between * (i + 1) / stretches;
    if (to > from) all.push_back({model.trace(after(prompt + (from + to) / 2)), to - from});
  }
  all.push_back({last, 1});
  return all;
}

SampledGeneration trace_generation(Replay& model, const model::TraceSettings& settings) {
  model::TraceSettings prompt = settings;
  prompt.new_tokens = 1;
  const bool one_length = !steps_differ(model.stage().scenario.workload);
  return {model.trace(prompt),
          trace_stretches(model, settings, usual_stretches,
                          one_length ? most_stretches_of_one_length : usual_stretches)};
}

}  // namespace shardsim::job
