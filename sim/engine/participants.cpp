#include "sim/engine/participants.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "sim/base/error.hpp"

namespace shardsim::engine {
namespace {

using program::Op;

/// The rank `offset` places after `rank` in its group, cyclically.
int shifted(const Family& family, int rank, int offset) {
  const int place = rank / family.stride % family.size;
  return rank + ((place + offset) % family.size - place) * family.stride;
}

/// Sorts the transfers that a program issues into families.
class Binder {
 public:
  Binder(const program::Program& program, Families& found) : program_(program), found_(found) {}

  Binding bind(const program::Instruction& instruction) {
    const program::TransferOp& op = program_.transfers[instruction.a];
    if (!is_collective(op.transfer.kind) && op.transfer.kind != TransferKind::send) {
      return enrol(family(Family::Kind::local, no<program::GroupId>, 0), op, Binding::Kind::local);
    }
    ensure(op.group != no<program::GroupId>, "a collective or a send names its group");
    const int size = program_.groups[index(op.group)].size;
    const std::size_t group = family(Family::Kind::collective, op.group, 0);
    if (size == 1) return enrol(group, op, Binding::Kind::alone);

    const bool receiving = instruction.op == Op::receive;
    std::size_t own = group;
    if (op.transfer.kind == TransferKind::send) {
      const int offset = ((receiving ? -op.peer : op.peer) % size + size) % size;
      ensure(offset != 0, "a rank sends to another rank");
      own = family(Family::Kind::send, op.group, offset);
    }
    Binding binding = enrol(own, op, Binding::Kind::shared);
    binding.port += receiving ? 1 : 0;
    binding.group = found_.all[group].first_port;
    return binding;
  }

 private:
  std::size_t family(Family::Kind kind, program::GroupId group, int offset) {
    std::vector<Family>& families = found_.all;
    for (std::size_t i = 0; i < families.size(); ++i) {
      if (families[i].group == group && families[i].offset == offset) return i;
    }
    Family added{.kind = kind, .group = group, .offset = offset, .first_port = found_.ports};
    const auto world = int(program_.role_of_rank.size());
    if (kind != Family::Kind::local) {
      added.size = program_.groups[index(group)].size;
      added.stride = added.size == 1 ? 1 : program_.groups[index(group)].stride;
      ensure(world % (added.stride * added.size) == 0, "a group's instances tile the world");
    }
    added.rank_sets = kind == Family::Kind::collective ? world / added.size : world;
    found_.ports += kind == Family::Kind::local  ? program::stream_count
                    : kind == Family::Kind::send ? 2
                                                 : 1;
    if (!families.empty())
      added.first_rank_set = families.back().first_rank_set + families.back().rank_sets;
    families.push_back(added);
    return families.size() - 1;
  }

  Binding enrol(std::size_t number, const program::TransferOp& op, Binding::Kind kind) {
    Family& into = found_.all[number];
    const auto [entry, added] = plans_.try_emplace(
        {number, op.transfer.kind, op.transfer.bytes, op.transfer.averages, op.transfer.imbalance},
        into.transfers.size());
    if (added) into.transfers.push_back(op.transfer);
    return {.port = into.first_port,
            .plan = entry->second,
            .family = std::uint32_t(number),
            .kind = kind};
  }

  const program::Program& program_;
  Families& found_;
  std::map<std::tuple<std::size_t, TransferKind, Bytes, bool, float>, std::uint32_t> plans_;
};

bool follows_compute(const program::Block& block, std::size_t transfer) {
  const program::Stream stream = block[transfer].stream;
  if (stream == program::Stream::compute) return true;
  if (transfer < 2) return false;
  const program::Instruction &record = block[transfer - 2], &wait = block[transfer - 1];
  return record.op == Op::record_event && record.stream == program::Stream::compute &&
         wait.op == Op::wait_event && wait.stream == stream && wait.a == record.a;
}

}  // namespace

TransferCosts costs_of(const Family& family, cost::Shape shape, cost::Costs& costs) {
  TransferCosts costs_of_shape;
  const bool alone = family.kind == Family::Kind::collective && family.size == 1;
  for (const Transfer& transfer : family.transfers) {
    const cost::Plan& plan = costs_of_shape.plans.emplace_back(costs.plan(shape, transfer));
    const auto& known = costs_of_shape.patterns;
    if (!alone && std::find(known.begin(), known.end(), plan.pattern) == known.end()) {
      costs_of_shape.patterns.push_back(plan.pattern);
    }
  }
  if (family.kind == Family::Kind::collective && !alone) {
    costs_of_shape.communicator_bytes = costs.communicator_bytes(shape);
  }
  return costs_of_shape;
}

cost::RankSet Family::rank_set(int number) const {
  if (kind == Kind::send) return {number, shifted(*this, number, offset) - number, 2};
  if (size == 1) return {number, 1, 1};
  return {number / stride * stride * size + number % stride, stride, size};
}

int Family::rank_set_of(int rank, bool receiving) const {
  if (kind == Kind::send) return receiving ? shifted(*this, rank, size - offset) : rank;
  return rank / (stride * size) * stride + rank % stride;
}

Families::Families(const program::Program& program) : bindings(2 * program.transfers.size()) {
  Binder binder(program, *this);
  for (const program::Block& block : program.blocks) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      const program::Instruction& instruction = block[i];
      if (instruction.op != Op::transfer && instruction.op != Op::receive) continue;
      Binding& binding = bindings[binding_index(instruction)];
      if (binding.kind == Binding::Kind::unused) binding = binder.bind(instruction);
      if (!follows_compute(block, i)) all[binding.family].follows_compute = false;
    }
  }
}

Participants::Participants(const std::vector<Family>& of, cost::Costs& costs) : families(of) {
  const cost::LoadSink add_part = [&](std::span<const cost::Load> loads, std::size_t link_offset) {
    const bool repeats = loads.size() <= loads_.size() &&
                         std::ranges::equal(loads, std::span(loads_).last(loads.size()));
    if (!repeats) loads_.insert(loads_.end(), loads.begin(), loads.end());
    parts_.push_back({loads_.size() - loads.size(), loads.size(), link_offset});
  };
  for (std::size_t i = 0; i < families.size(); ++i) {
    const Family& family = families[i];
    std::map<cost::Shape, std::uint32_t> place_of;
    for (std::uint32_t number = 0; number < family.rank_sets; ++number) {
      const cost::RankSet rank_set = family.rank_set(int(number));
      const cost::Shape shape = costs.shape(rank_set);
      const auto [entry, added] = place_of.try_emplace(shape, shapes.size());
      if (added) {
        shapes.push_back({i, shape});
        transfer_costs.push_back(costs_of(family, shape, costs));
      }
      all.push_back({entry->second, std::uint32_t(route_starts_.size() - 1)});
      for (const cost::Pattern pattern : transfer_costs[entry->second].patterns) {
        costs.loads(rank_set, pattern, add_part);
        route_starts_.push_back(parts_.size());
      }
    }
  }
}

}  // namespace shardsim::engine
