#include "sim/study/distribution.hpp"

#include <algorithm>
#include <numeric>

#include "sim/base/text.hpp"
#include "sim/scenario/names.hpp"
#include "sim/topology/layout.hpp"

namespace shardsim::study {
namespace {

using enum Framework;

/// Below this many tokens a rank, attention no longer hides the exchange of keys and values.
constexpr Count least_context_tokens = 8192;
constexpr int most_tensor_ranks = 8;
constexpr int most_stages = 32;
constexpr int most_virtual_stages = 5;

template <typename Enum>
Value word(Enum value) {
  return Value::text(std::string(name_of(value)));
}

std::string framework_words(const Distribution& d) {
  if (d.framework == single) return "one GPU";
  if (d.framework == ddp) return "DDP";
  if (d.framework == deepspeed) {
    return d.zero_stage == 0 ? "DeepSpeed" : fmt::format("ZeRO-{}", d.zero_stage);
  }
  if (d.framework == megatron) {
    return d.zero_stage == 1 ? "Megatron" : "Megatron without the distributed optimizer";
  }
  std::string name = d.framework == fsdp1 ? "FSDP1" : "FSDP2";
  if (d.sharding == Sharding::full) return name;
  if (d.sharding == Sharding::none) return name + " unsharded";
  return name + (d.sharding == Sharding::grad_op ? " without resharding" : " hybrid");
}

/// The sizes of `d` that are not those of `before`: "TP 8", "PP 4".
std::vector<std::string> layout_words(const Distribution& d, const Distribution& before) {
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

std::string offload_words(const Distribution& d) {
  if (d.tier() == Tier::none) return {};
  if (d.params == d.optimizer) return fmt::format(", all offloaded to {}", place_of(d.params));
  std::string words;
  if (d.optimizer != Tier::none) words += fmt::format(", optimizer on {}", place_of(d.optimizer));
  if (d.params != Tier::none) words += fmt::format(", parameters on {}", place_of(d.params));
  return words;
}

std::string offload_step(const Distribution& d, const Distribution& before) {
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

void add_pipelines(Distribution d, const analysis::Setup& setup, std::vector<Distribution>& all) {
  const int layers = setup.model.facts().layers;
  const int ranks = setup.cluster.world_size() / (d.tp * d.cp);
  for (d.pp = 1; d.pp <= std::min(layers, ranks); ++d.pp) {
    const bool is_usual = d.pp <= most_stages && (layers % d.pp == 0 || (d.pp & (d.pp - 1)) == 0);
    if (!is_usual && d.pp != setup.scenario.strategy.pp) continue;
    if (ranks % d.pp != 0 || setup.cluster.world_size() / d.pp % d.ep != 0) continue;
    d.virtual_stages = 1;
    all.push_back(d);
    for (d.virtual_stages = most_virtual_stages; d.pp > 1 && d.virtual_stages > 1;
         --d.virtual_stages) {
      if (layers % (d.pp * d.virtual_stages) != 0) continue;
      all.push_back(d);
      break;
    }
  }
}

void add_layouts(const analysis::Setup& setup, std::vector<Distribution>& all) {
  const model::Facts& facts = setup.model.facts();
  const Workload& workload = setup.scenario.workload;
  const Distribution own = distribution_of(setup.scenario);
  const int world = setup.cluster.world_size();
  const bool trains = workload.mode == Mode::train;
  const bool adapts = workload.lora || workload.quantize != Quantize::none;
  if (facts.heads == 0 || !facts.takes_tokens || (adapts && !own.splits_model())) return;

  const int near = std::min(setup.cluster.gpus_per_node(), most_tensor_ranks);
  for (const int tp : sizes_up_to(near, std::gcd<Count>(world, facts.heads), own.tp)) {
    const Count splits = trains ? workload.seq_len.min / least_context_tokens : 1;
    for (const int cp : sizes_up_to(splits, world / tp, own.cp)) {
      for (const int ep :
           sizes_up_to(facts.experts, std::gcd<Count>(world, facts.experts), own.ep)) {
        Distribution d{.framework = fsdp2, .tp = tp, .cp = cp, .ep = ep};
        if (d.splits_model()) all.push_back(d);
        if (own.framework == deepspeed && own.splits_model()) {
          d.framework = deepspeed;
          d.zero_stage = own.zero_stage;
          add_pipelines(d, setup, all);
        } else if (!trains && tp > 1 && ep == 1) {
          all.push_back({.framework = deepspeed, .tp = tp});  // AutoTP, which gathers no weights.
        }
        d.framework = megatron;
        d.zero_stage = 1;
        if (trains && !adapts) add_pipelines(d, setup, all);
      }
    }
  }
}

/// For each trainable parameter, beside its master copy.
double optimizer_state_bytes(const Workload& workload, double element) {
  switch (workload.optimizer) {
    case Optimizer::adamw:
    case Optimizer::adam:
    case Optimizer::adadelta:
      return 2 * element;
    case Optimizer::sgd_momentum:
    case Optimizer::lion:
      return element;
    case Optimizer::adamw_8bit:
      return 2;
    default:
      return 0;
  }
}

}  // namespace

Value::Map Distribution::settings() const {
  const Value yes = Value::boolean(true);
  Value::Map set{{"strategy.framework", word(framework)}};
  if (is_fsdp()) set.emplace_back("strategy.sharding", word(sharding));
  if (framework == deepspeed || framework == megatron) {
    set.emplace_back("strategy.zero_stage", Value::integer(zero_stage));
  }
  set.insert(set.end(), {{"strategy.offload.optimizer", word(optimizer)},
                         {"strategy.offload.params", word(params)},
                         {"strategy.tp", Value::integer(tp)},
                         {"strategy.pp", Value::integer(pp)},
                         {"strategy.cp", Value::integer(cp)},
                         {"strategy.ep", Value::integer(ep)}});
  if (tp > 1 && framework != deepspeed) set.emplace_back("strategy.sequence_parallel", yes);
  if (pp > 1) {
    set.emplace_back("strategy.pipeline_schedule",
                     word(virtual_stages > 1 ? Schedule::interleaved : Schedule::one_f_one_b));
    set.emplace_back("strategy.virtual_stages", Value::integer(virtual_stages));
  }
  if (framework == ddp) set.emplace_back("strategy.options.gradient_as_bucket_view", yes);
  if (framework == megatron) {
    set.emplace_back("strategy.options.overlap_grad_reduce", yes);
    if (zero_stage == 1) set.emplace_back("strategy.options.overlap_param_gather", yes);
  }
  return set;
}

std::string Distribution::words() const {
  std::string text = framework_words(*this);
  for (const std::string& axis : layout_words(*this, {})) text += ", " + axis;
  return text + offload_words(*this);
}

std::string Distribution::words_from(const Distribution& before) const {
  if (framework != before.framework) {
    const bool drops_offload = tier() == Tier::none && before.tier() != Tier::none;
    return "switch to " + words() + (drops_offload ? ", with no offload" : "");
  }
  std::vector<std::string> steps = layout_words(*this, before);
  if (!steps.empty()) steps.front().insert(0, "use ");
  if (zero_stage != before.zero_stage) {
    steps.insert(steps.begin(), framework == deepspeed ? "move to " + framework_words(*this)
                                                       : "use the distributed optimizer");
  }
  if (sharding != before.sharding) steps.emplace_back(sharding_step(sharding));
  if (optimizer != before.optimizer || params != before.params) {
    steps.push_back(offload_step(*this, before));
  }
  return joined({steps.begin(), steps.end()});
}

bool Distribution::rewrites(const Distribution& before) const {
  if (framework == megatron || before.framework == megatron) return framework != before.framework;
  const bool adds_axis = (tp > 1 && before.tp == 1) || (pp > 1 && before.pp == 1) ||
                         (cp > 1 && before.cp == 1) || (ep > 1 && before.ep == 1);
  return adds_axis || (splits_model() && framework != before.framework);
}

Distribution distribution_of(const Scenario& scenario) {
  const Strategy& s = scenario.strategy;
  return {*s.framework, s.sharding, s.zero_stage, s.offload.optimizer, s.offload.params, s.tp,
          s.pp,         s.cp,       s.ep,         s.virtual_stages};
}

std::vector<Distribution> distributions(const analysis::Setup& setup) {
  const Distribution own = distribution_of(setup.scenario);
  const Framework fsdp = own.is_fsdp() ? own.framework : fsdp2;
  const bool trains = setup.scenario.workload.mode == Mode::train;
  const bool several = setup.cluster.world_size() > 1;
  std::vector<Distribution> all{{several ? ddp : single}};
  const auto zero = [&](int stage, Tier optimizer = Tier::none, Tier params = Tier::none) {
    if (!trains && (stage < 3 || optimizer != params)) return;
    all.push_back({deepspeed, Sharding::full, stage, trains ? optimizer : Tier::none, params});
  };
  if (several) {
    all.push_back({fsdp});
    if (trains) all.push_back({fsdp, Sharding::grad_op});
    if (setup.cluster.nodes() > 1 && setup.cluster.gpus_per_node() > 1) {
      all.push_back({fsdp, Sharding::hybrid});
    }
    for (const int stage : {2, 3, 1}) zero(stage);
    add_layouts(setup, all);
  }
  zero(2, Tier::cpu);
  zero(3, Tier::cpu);
  zero(3, Tier::cpu, Tier::cpu);
  if (several || own.is_fsdp()) all.push_back({fsdp, Sharding::full, 0, Tier::cpu, Tier::cpu});
  zero(3, Tier::nvme, Tier::cpu);
  zero(3, Tier::nvme, Tier::nvme);
  return all;
}

// ZeRO's accounting (Rajbhandari et al., 2020), leaving out all that a framework might avoid.
StateBytes state_bytes(const analysis::Setup& setup, const Distribution& d) {
  const Workload& workload = setup.scenario.workload;
  const model::Facts& facts = setup.model.facts();
  const int world = setup.cluster.world_size(), per_node = setup.cluster.gpus_per_node();
  const bool casts = d.framework == deepspeed || d.framework == megatron;
  const auto low = static_cast<double>(size_of(compute_dtype(workload.precision)));
  const double kept = is_mixed(workload.precision) && !casts && !workload.lora ? 4 : low;
  const double master = casts && low < 4 ? 4 : 0;
  const bool narrows = setup.scenario.strategy.options.bf16_master_weights_and_grads;
  const double state =
      (master + optimizer_state_bytes(workload, casts ? 4 : kept)) / (narrows ? 2 : 1);

  // The ranks among which each kind of state is divided.
  const double split = std::max(d.tp, d.ep) * d.pp;
  double weight_ranks = split, gradient_ranks = split, state_ranks = split;
  if (d.is_fsdp() && d.sharding != Sharding::none) {
    const bool hybrid = d.sharding == Sharding::hybrid || d.sharding == Sharding::hybrid_grad_op;
    weight_ranks = gradient_ranks = state_ranks = hybrid ? per_node * split : world;
  }
  if (d.zero_stage >= 1) state_ranks = world;
  if (d.zero_stage >= 2) gradient_ranks = world;
  if (d.zero_stage >= 3) weight_ranks = world;

  const auto all = static_cast<double>(facts.parameters);
  const auto trained =
      static_cast<double>(workload.mode == Mode::train ? facts.trainable_parameters : 0);
  const double frozen = workload.quantize == Quantize::none ? low : 0.5;
  const double weights = (trained * kept + (all - trained) * frozen) / weight_ranks;
  const double optimizer = trained * state / state_ranks;
  const auto on = [&](Tier tier) {
    return (d.params == tier ? weights : 0) + (d.optimizer == tier ? optimizer : 0);
  };
  return {
      .resting = on(Tier::none),
      .gradients = d.optimizer == Tier::none ? trained * kept / gradient_ranks : 0,
      .gathered =
          d.is_fsdp() && d.sharding == Sharding::grad_op && trained > 0 ? all * frozen / split : 0,
      .host = on(Tier::cpu) * std::min(world, per_node) * setup.scenario.strategy.options.ratio};
}

bool has_room(const analysis::Setup& setup, const Distribution& d, double share) {
  const topology::NodeType& node = setup.cluster.layout().type(0);
  const StateBytes state = state_bytes(setup, d);
  return state.resting + std::max(state.gradients, state.gathered) <=
             share * static_cast<double>(node.gpu.memory) &&
         (!node.host_memory || state.host <= static_cast<double>(*node.host_memory));
}

Count global_batch_of(const analysis::Setup& setup) {
  const Workload& workload = setup.scenario.workload;
  return workload.micro_batch * workload.grad_accum *
         distribution_of(setup.scenario).replicas(setup.cluster.world_size());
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
