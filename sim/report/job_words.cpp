#include "sim/report/job_words.hpp"

#include <algorithm>
#include <array>

#include "sim/base/text.hpp"
#include "sim/report/table.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::report {

std::string job_words(const Value& scenario, const std::vector<std::string>& varied) {
  struct Part {
    std::string_view key, before, after;
    std::string_view unsaid;  ///< A value that goes without saying.
  };
  static constexpr auto parts =
      std::to_array<Part>({{keys::framework},
                           {keys::zero_stage, "ZeRO-", "", "0"},
                           {keys::tp, "TP ", "", "1"},
                           {keys::pp, "PP ", "", "1"},
                           {keys::offload_optimizer, "optimizer on ", "", "none"},
                           {keys::offload_params, "parameters on ", "", "none"},
                           {keys::precision},
                           {keys::seq_len, "", " tokens"},
                           {keys::micro_batch, "micro-batch "},
                           {keys::grad_accum, "", " micro-batches a step", "1"},
                           {keys::global_batch, "global batch "},
                           {keys::checkpointing, "checkpointing ", "", "none"}});
  std::vector<std::string> words;
  for (const Part& part : parts) {
    const Value value = scenario.get(part.key);
    const auto covers = [&](const std::string& key) { return part.key.starts_with(key); };
    if (value.is_null() || plain_text(value) == part.unsaid || std::ranges::any_of(varied, covers))
      continue;
    words.push_back(fmt::format("{}{}{}", part.before, plain_text(value), part.after));
  }
  return joined({words.begin(), words.end()});
}

}  // namespace shardsim::report
