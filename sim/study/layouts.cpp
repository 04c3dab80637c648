#include "sim/study/layouts.hpp"

#include <algorithm>
#include <numeric>

#include "sim/base/text.hpp"
#include "sim/frameworks/registry.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::study {
namespace {

/// Below this many tokens a rank, attention no longer hides the exchange of keys and values.
constexpr Count least_context_tokens = 8192;
constexpr int most_tensor_ranks = 8;
constexpr int most_stages = 32;
constexpr int most_virtual_stages = 5;

template <typename Enum>
Value word(Enum value) {
  return Value::text(std::string(name_of(value)));
}

std::string framework_words(const ParallelLayout& d) {
  const Wording& wording = d.framework->wording;
  return wording.layout_title ? wording.layout_title(d) : std::string(wording.title);
}

/// The sizes of `d` that are not those of `before`: "TP 8", "PP 4".
std::vector<std::string> layout_words(const ParallelLayout& d, const ParallelLayout& before) {
  std::vector<std::string> words;
  if (d.tp != before.tp) words.push_back(fmt::format("TP {}", d.tp));
  if (d.cp != before.cp) words.push_back(fmt::format("CP {}", d.cp));
  if (d.ep != before.ep) words.push_back(fmt::format("EP {}", d.ep));
  if (d.pp == before.pp && d.virtual_stages == before.virtual_stages) return words;
  words.push_back(fmt::format("PP {}", d.pp));
  if (d.virtual_stages > 1) words.back() += fmt::format(" x {} interleaved", d.virtual_stages);
  return words;
}

const char* place_of(Tier tier) { return tier == Tier::cpu ? "CPU" : "NVMe"; }

std::string offload_words(const ParallelLayout& d) {
  if (d.tier() == Tier::none) return {};
  if (d.params == d.optimizer) return fmt::format(", all offloaded to {}", place_of(d.params));
  std::string words;
  if (d.optimizer != Tier::none) words += fmt::format(", optimizer on {}", place_of(d.optimizer));
  if (d.params != Tier::none) words += fmt::format(", parameters on {}", place_of(d.params));
  return words;
}

std::string offload_step(const ParallelLayout& d, const ParallelLayout& before) {
  if (d.tier() == Tier::none) return "stop offloading";
  const char* optimizer = place_of(d.optimizer);
  if (d.params == Tier::none) {
    return fmt::format("offload {}the optimizer to {}", before.params != Tier::none ? "only " : "",
                       optimizer);
  }
  if (d.optimizer == Tier::none) return fmt::format("offload parameters to {}", place_of(d.params));
  if (d.params == d.optimizer)
    return fmt::format("offload parameters and optimizer to {}", optimizer);
  return fmt::format("offload the optimizer to {} and parameters to {}", optimizer,
                     place_of(d.params));
}

const char* sharding_step(Sharding sharding) {
  if (sharding == Sharding::full) return "shard fully";
  return sharding == Sharding::grad_op ? "keep gathered weights from forward to backward"
                                       : "shard within each node only";
}

/// The powers of two up to `most` that divide `whole`, and `own` if it does too.
std::vector<int> sizes_up_to(Count most, Count whole, int own) {
  std::vector<int> sizes;
  for (int size = 1; size <= std::max<Count>(most, 1) && whole % size == 0; size *= 2) {
    sizes.push_back(size);
  }
  if (whole % own == 0 && std::find(sizes.begin(), sizes.end(), own) == sizes.end()) {
    sizes.push_back(own);
  }
  return sizes;
}

void add_pipelines(OfferedLayout offer, const analysis::Setup& setup,
                   std::vector<OfferedLayout>& all) {
  ParallelLayout& d = offer.layout;
  const int layers = setup.model.facts().layers;
  const int ranks = setup.cluster.world_size() / (d.tp * d.cp);
  for (d.pp = 1; d.pp <= std::min(layers, ranks); ++d.pp) {
    const bool is_usual = d.pp <= most_stages && (layers % d.pp == 0 || (d.pp & (d.pp - 1)) == 0);
    if (!is_usual && d.pp != setup.scenario.strategy.pp) continue;
    if (ranks % d.pp != 0 || setup.cluster.world_size() / d.pp % d.ep != 0) continue;
    d.virtual_stages = 1;
    all.push_back(offer);
    for (d.virtual_stages = most_virtual_stages; d.pp > 1 && d.virtual_stages > 1;
         --d.virtual_stages) {
      if (layers % (d.pp * d.virtual_stages) != 0) continue;
      all.push_back(offer);
      break;
    }
  }
}

/// Each combination of tensor, context and expert parallelism that the model and cluster allow.
std::vector<ParallelLayout> model_splits(const analysis::Setup& setup, const LayoutQuery& query) {
  const model::Facts& facts = setup.model.facts();
  const ParallelLayout& own = query.own;
  const int world = query.world_size;
  if (world == 1 || facts.heads == 0 || !facts.takes_tokens ||
      (query.freezes && !own.splits_model()))
    return {};

  std::vector<ParallelLayout> all;
  const int near = std::min(query.gpus_per_node, most_tensor_ranks);
  for (const int tp : sizes_up_to(near, std::gcd<Count>(world, facts.heads), own.tp)) {
    const SeqLen& lengths = setup.scenario.workload.seq_len;
    const Count splits =
        query.trains ? (lengths.per_sample() ? lengths.max : lengths.min) / least_context_tokens
                     : 1;
    for (const int cp : sizes_up_to(splits, world / tp, own.cp)) {
      for (const int ep :
           sizes_up_to(facts.experts, std::gcd<Count>(world, facts.experts), own.ep)) {
        all.push_back({.tp = tp, .cp = cp, .ep = ep});
      }
    }
  }
  return all;
}

}  // namespace

Value::Map settings_of(const ParallelLayout& layout) {
  const FrameworkSpec& framework = *layout.framework;
  const Traits& traits = framework.traits;
  Value::Map set{{keys::framework, Value::text(std::string(framework.name))}};
  if (traits.shards_units) set.emplace_back(keys::sharding, word(layout.sharding));
  if (traits.max_zero_stage > 0)
    set.emplace_back(keys::zero_stage, Value::integer(layout.zero_stage));
  set.insert(set.end(), {{keys::offload_optimizer, word(layout.optimizer)},
                         {keys::offload_params, word(layout.params)},
                         {keys::tp, Value::integer(layout.tp)},
                         {keys::pp, Value::integer(layout.pp)},
                         {keys::cp, Value::integer(layout.cp)},
                         {keys::ep, Value::integer(layout.ep)}});
  if (layout.tp > 1 && traits.sequence_parallel)
    set.emplace_back(keys::sequence_parallel, Value::boolean(true));
  if (layout.pp > 1) {
    set.emplace_back(
        keys::pipeline_schedule,
        word(layout.virtual_stages > 1 ? Schedule::interleaved : Schedule::one_f_one_b));
    set.emplace_back(keys::virtual_stages, Value::integer(layout.virtual_stages));
  }
  if (framework.advisor.usual_options) {
    const Value::Map options = framework.advisor.usual_options(layout);
    set.insert(set.end(), options.begin(), options.end());
  }
  return set;
}

std::string describe(const ParallelLayout& layout) {
  std::string text = framework_words(layout);
  for (const std::string& axis : layout_words(layout, {})) text += ", " + axis;
  return text + offload_words(layout);
}

std::string describe_change(const ParallelLayout& before, const ParallelLayout& after) {
  if (after.framework != before.framework) {
    const bool drops_offload = after.tier() == Tier::none && before.tier() != Tier::none;
    return "switch to " + describe(after) + (drops_offload ? ", with no offload" : "");
  }
  std::vector<std::string> steps = layout_words(after, before);
  if (!steps.empty()) steps.front().insert(0, "use ");
  if (after.zero_stage != before.zero_stage) {
    steps.insert(steps.begin(), after.framework->wording.stage_change(after.zero_stage));
  }
  if (after.sharding != before.sharding) steps.emplace_back(sharding_step(after.sharding));
  if (after.optimizer != before.optimizer || after.params != before.params) {
    steps.push_back(offload_step(after, before));
  }
  return joined({steps.begin(), steps.end()});
}

bool needs_rewrite(const ParallelLayout& before, const ParallelLayout& after) {
  const bool switches = after.framework != before.framework;
  if (traits_of(after).own_model_code || traits_of(before).own_model_code) return switches;
  const bool adds_axis = (after.tp > 1 && before.tp == 1) || (after.pp > 1 && before.pp == 1) ||
                         (after.cp > 1 && before.cp == 1) || (after.ep > 1 && before.ep == 1);
  return adds_axis || (after.splits_model() && switches);
}

std::vector<ParallelLayout> candidate_layouts(const analysis::Setup& setup) {
  const Workload& workload = setup.scenario.workload;
  const LayoutQuery query{.own = layout_of(setup.scenario),
                          .trains = workload.mode == Mode::train,
                          .freezes = workload.lora || workload.quantize != Quantize::none,
                          .world_size = setup.cluster.world_size(),
                          .nodes = setup.cluster.nodes(),
                          .gpus_per_node = setup.cluster.gpus_per_node()};
  std::vector<OfferedLayout> offers;
  const auto accept = [&](const FrameworkSpec* framework, OfferedLayout offer) {
    offer.layout.framework = framework;
    if (offer.with_pipelines) {
      add_pipelines(offer, setup, offers);
    } else {
      offers.push_back(offer);
    }
  };
  for (const FrameworkSpec* framework : frameworks::all()) {
    if (!framework->advisor.layouts) continue;
    for (const OfferedLayout& offer : framework->advisor.layouts(query)) accept(framework, offer);
  }
  for (const ParallelLayout& sizes : model_splits(setup, query)) {
    for (const FrameworkSpec* framework : frameworks::all()) {
      if (!framework->advisor.split_layout) continue;
      if (const auto offer = framework->advisor.split_layout(query, sizes))
        accept(framework, *offer);
    }
  }
  std::stable_sort(offers.begin(), offers.end(),
                   [](const auto& a, const auto& b) { return a.preference < b.preference; });
  std::vector<ParallelLayout> layouts;
  layouts.reserve(offers.size());
  for (const OfferedLayout& offer : offers) layouts.push_back(offer.layout);
  return layouts;
}

Count global_batch_of(const analysis::Setup& setup) {
  const Workload& workload = setup.scenario.workload;
  return workload.micro_batch * workload.grad_accum *
         replicas_of(layout_of(setup.scenario), setup.cluster.world_size());
}

std::vector<Count> micro_batch_sizes(Count samples) {
  std::vector<Count> divisors;
  for (Count size = 1; size * size <= samples; ++size) {
    if (samples % size == 0) divisors.insert(divisors.end(), {size, samples / size});
  }
  std::sort(divisors.begin(), divisors.end());
  std::vector<Count> sizes;
  for (const Count size : divisors) {
    if (sizes.empty() || 2 * size >= 3 * sizes.back()) sizes.push_back(size);
  }
  return sizes;
}

}  // namespace shardsim::study
