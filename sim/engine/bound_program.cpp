#include "sim/engine/bound_program.hpp"

#include <algorithm>

namespace shardsim::engine {
namespace {

std::vector<KernelCost> time_kernels(const program::Program& program, const cost::Costs& costs,
                                     cost::DeviceKind kind) {
  std::vector<KernelCost> table;
  table.reserve(program.kernels.size());
  for (const program::KernelOp& op : program.kernels) {
    const auto [launch, run] = costs.kernel(kind, op.kernel);
    Duration lead = launch;
    // n launches end no sooner than the first launch and all runs, or all launches and one run.
    if (const int n = op.kernel.launches; n > 1)
      lead = std::max(launch / n, launch + run / n - run);
    table.push_back({launch, run, lead, op.kernel.flops});
  }
  return table;
}

/// Widens `slots` to every buffer that a block, or one that it calls, brings to life.
void cover(const BoundProgram& bound, std::size_t block, std::vector<bool>& seen,
           RoleSlots& slots) {
  if (seen[block]) return;
  seen[block] = true;
  for (const auto [op, stream, a, b] : bound.program.blocks[block]) {
    if (op == program::Op::call || op == program::Op::repeat) cover(bound, a, seen, slots);
    if (op != program::Op::alloc && op != program::Op::move) continue;
    const BufferInfo& buffer = bound.buffers[op == program::Op::alloc ? a : b];
    RoleSlots::Range& range = buffer.framed ? slots.framed : slots.plain;
    range.begin = range.end == 0 ? buffer.slot : std::min(range.begin, buffer.slot);
    range.end = std::max(range.end, buffer.slot + 1);
  }
}

void index_buffers(BoundProgram& bound) {
  const program::Program& program = bound.program;
  RoleSlots all;
  bound.buffers.reserve(program.buffers.size());
  for (const program::Buffer& buffer : program.buffers) {
    bound.buffers.push_back({buffer.bytes, (buffer.framed ? all.framed : all.plain).end++,
                             buffer.category, buffer.space, buffer.framed, buffer.owner});
  }
  if (program.roles.size() == 1) return bound.slots.push_back(all);
  for (const program::Role& role : program.roles) {
    RoleSlots& slots = bound.slots.emplace_back();
    std::vector<bool> seen(program.blocks.size());
    for (const program::BlockId block : role.blocks) cover(bound, index(block), seen, slots);
  }
}

/// The times of a channel's plans on idle links, as Flows would find them. None if one is so long
/// that a queue of them could overflow the clock.
std::vector<Duration> times_alone(const BoundProgram& bound, const ChannelClass& channel) {
  std::vector<Duration> times;
  for (const cost::Plan& plan : bound.transfer_costs[channel.costs_of_shape].plans) {
    const Rate rate = std::min(plan.cap, bound.route(channel, plan.pattern).alone);
    if (rate <= 0 || plan.work / rate > 60) return {};
    const auto flowing = (__int128_t{plan.work} * Duration::period::den + rate - 1) / rate;
    times.push_back(std::max(plan.latency + Duration(std::int64_t(flowing)), Duration{1}));
  }
  return times;
}

void time_private_channels(BoundProgram& bound, const Families& families) {
  constexpr int nobody = -1, several = -2;
  std::vector<int> user(bound.link_rates.size(), nobody);
  const auto each_link = [&](int id, auto visit) {
    const ChannelClass& channel = bound.channels[id];
    if (channel.members == 0) return;
    for (const cost::Pattern pattern : bound.transfer_costs[channel.costs_of_shape].patterns) {
      for (const cost::Load& load : bound.route(channel, pattern).loads) {
        visit(user[index(load.link)]);
      }
    }
  };
  for (int id = 0; id < std::ssize(bound.channels); ++id) {
    each_link(id, [&](int& by) { by = by == nobody || by == id ? id : several; });
  }
  for (int id = 0; id < std::ssize(bound.channels); ++id) {
    ChannelClass& channel = bound.channels[id];
    bool alone =
        channel.members > 0 && !bound.transfer_costs[channel.costs_of_shape].patterns.empty();
    each_link(id, [&](int by) { alone = alone && by == id; });
    if (alone) channel.times = times_alone(bound, channel);
  }
  for (const RankClass& rank : bound.ranks) {
    for (const Family& family : families.all) {
      if (family.kind != Family::Kind::collective || !family.follows_compute) continue;
      ChannelClass& channel = bound.channels[rank.channel_of_port[family.first_port]];
      channel.solo = channel.members == 1 && !channel.times.empty();
    }
  }
}

Routing routing_for(const program::Program& program, const Families& families, cost::Costs& costs,
                    bool fold, KnownRoutes* known) {
  constexpr std::size_t most_known = 8;
  if (known == nullptr) return {program, families.all, costs, fold};
  for (const auto& earlier : *known) {
    if (auto adapted = earlier->adapted_to(program, families.all, costs, fold))
      return *std::move(adapted);
  }
  if (known->size() == most_known) known->pop_back();
  known->insert(known->begin(),
                std::make_shared<const Routing>(program, families.all, costs, fold));
  return *known->front();
}

}  // namespace

Bytes BoundProgram::communicator_bytes(const RankClass& rank,
                                       const program::Instruction& transfer) const {
  if (!program.groups[index(program.transfers[transfer.a].group)].has_buffers) return 0;
  const std::uint32_t channel = rank.channel_of_port[bindings[binding_index(transfer)].group];
  return transfer_costs[channels[channel].costs_of_shape].communicator_bytes;
}

const Route& BoundProgram::route(const ChannelClass& channel, cost::Pattern pattern) const {
  const std::vector<cost::Pattern>& patterns = transfer_costs[channel.costs_of_shape].patterns;
  const auto place = std::find(patterns.begin(), patterns.end(), pattern) - patterns.begin();
  return routes[channel.first_route + place];
}

BoundProgram::BoundProgram(const program::Program& source, cost::Costs& costs, bool fold,
                           KnownRoutes* known)
    : BoundProgram(source, Families(source), costs, fold, known) {}

BoundProgram::BoundProgram(const program::Program& source, Families families, cost::Costs& costs,
                           bool fold, KnownRoutes* known)
    : Routing(routing_for(source, families, costs, fold, known)),
      program(source),
      bindings(std::move(families.bindings)) {
  for (const cost::DeviceKind kind : device_kinds)
    kernel_costs.push_back(time_kernels(program, costs, kind));
  index_buffers(*this);
  time_private_channels(*this, families);
}

}  // namespace shardsim::engine
