// The words that scenarios use for enumerated settings.
#pragma once

#include <string_view>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

template <typename Enum>
struct Spelling {
  std::string_view name;
  Enum value;
};

/// The first spelling of a value is the one that is printed; later ones are other tools' words.
template <typename Enum>
using Spellings = std::vector<Spelling<Enum>>;

const Spellings<Attention>& spellings(Attention);
const Spellings<BackwardPrefetch>& spellings(BackwardPrefetch);
const Spellings<ContextExchange>& spellings(ContextExchange);
const Spellings<Dtype>& spellings(Dtype);
const Spellings<Head>& spellings(Head);
const Spellings<Init>& spellings(Init);
const Spellings<IntraNode>& spellings(IntraNode);
const Spellings<Kernels>& spellings(Kernels);
const Spellings<Loss>& spellings(Loss);
const Spellings<Mode>& spellings(Mode);
const Spellings<NetworkKind>& spellings(NetworkKind);
const Spellings<Objective>& spellings(Objective);
const Spellings<Optimizer>& spellings(Optimizer);
const Spellings<OptimizerImpl>& spellings(OptimizerImpl);
const Spellings<Precision>& spellings(Precision);
const Spellings<Quantize>& spellings(Quantize);
const Spellings<Autocast>& spellings(Autocast);
const Spellings<ReferencePolicy>& spellings(ReferencePolicy);
const Spellings<RolloutEngine>& spellings(RolloutEngine);
const Spellings<Schedule>& spellings(Schedule);
const Spellings<Sharding>& spellings(Sharding);
const Spellings<Tier>& spellings(Tier);
const Spellings<TokenDispatcher>& spellings(TokenDispatcher);

template <typename Enum>
  requires requires(Enum value) { spellings(value); }
std::string_view name_of(Enum value) {
  for (const Spelling<Enum>& spelling : spellings(value)) {
    if (spelling.value == value) return spelling.name;
  }
  broken_invariant("every setting has a name");
}

/// The setting that `value` spells. Throws InputError.
template <typename Enum>
Enum named(const Value& value) {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const Spelling<Enum>& spelling : spellings(Enum{})) all.push_back(spelling.name);
    return all;
  }();
  return spellings(Enum{})[value.as_choice(names)].value;
}

}  // namespace shardsim
