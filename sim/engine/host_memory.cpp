#include "sim/engine/host_memory.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "sim/engine/allocator.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::engine {
namespace {

using program::BufferId;
using program::Space;

/// Ranks of one node that share a log.
struct Tenant {
  std::span<const HostChange> log;
  Count ranks = 1;
  int first_rank = 0;
};

/// A change in the order of its node. Ranks that act in the same instant take turns, one change
/// each, and in each turn those that take memory go before those that give it back.
struct Turn {
  Duration time{};
  std::uint32_t round = 0;
  bool gives = false;
  std::uint32_t tenant = 0, entry = 0;
  auto operator<=>(const Turn&) const = default;
};

std::vector<Turn> in_order(const std::vector<Tenant>& tenants) {
  std::vector<Turn> turns;
  for (std::uint32_t tenant = 0; tenant < tenants.size(); ++tenant) {
    const auto merged = std::ptrdiff_t(turns.size());
    const std::span<const HostChange> log = tenants[tenant].log;
    for (std::uint32_t entry = 0; entry < log.size(); ++entry) {
      if (log[entry].bytes == 0) continue;
      const Duration time = log[entry].at.time;
      const bool again = std::ssize(turns) > merged && turns.back().time == time;
      turns.push_back(
          {time, again ? turns.back().round + 1 : 0, log[entry].bytes < 0, tenant, entry});
    }
    std::inplace_merge(turns.begin(), turns.begin() + merged, turns.end());
  }
  return turns;
}

void find_peaks(const std::vector<Tenant>& tenants, NodeResult& node) {
  Bytes memory = 0, nvme = 0;
  for (const Turn& turn : in_order(tenants)) {
    const HostChange& change = tenants[turn.tenant].log[turn.entry];
    (change.nvme ? nvme : memory) += change.bytes * tenants[turn.tenant].ranks;
    node.host_peak = std::max(node.host_peak, memory);
    node.nvme_peak = std::max(node.nvme_peak, nvme);
  }
}

/// Lists what the tenants hold before the failure; each has made at least `made` of its changes.
void list_live(const BoundProgram& bound, const std::vector<Tenant>& tenants,
               const std::vector<std::size_t>& made, Failure& failure) {
  std::map<BufferId, Count> live;
  for (std::size_t tenant = 0; tenant < tenants.size(); ++tenant) {
    const std::span<const HostChange> log = tenants[tenant].log;
    for (std::size_t entry = 0; entry < log.size(); ++entry) {
      const HostChange& change = log[entry];
      if (entry >= made[tenant] && (change.bytes != 0 || change.at.time > failure.time)) break;
      if (change.instances != 0 && change.nvme == (failure.device == Failure::Device::nvme)) {
        live[change.buffer] += change.instances;
      }
    }
  }
  for (const auto& [buffer, instances] : live) {
    if (instances == 0) continue;
    const BufferInfo& info = bound.buffers[index(buffer)];
    failure.live.push_back({buffer, instances});
    failure.by_category[index(info.category)] += info.bytes * instances;
  }
}

/// `tenants` are single ranks, in order.
std::optional<Failure> find_failure(const BoundProgram& bound, const std::vector<Tenant>& tenants,
                                    const NodeResult& node) {
  Bytes memory = 0, nvme = 0;
  std::vector<std::size_t> made(tenants.size());
  for (const Turn& turn : in_order(tenants)) {
    const HostChange& change = tenants[turn.tenant].log[turn.entry];
    Bytes& used = change.nvme ? nvme : memory;
    const Bytes capacity =
        (change.nvme ? node.nvme_capacity : node.host_capacity).value_or(unlimited);
    if (used + change.bytes > capacity) {
      Failure failure{.device = change.nvme ? Failure::Device::nvme : Failure::Device::host,
                      .phase = change.at.phase,
                      .section = change.at.section,
                      .rank = tenants[turn.tenant].first_rank,
                      .time = change.at.time,
                      .buffer = change.buffer,
                      .requested = change.bytes,
                      .allocated = used,
                      .reserved = used,
                      .capacity = capacity};
      list_live(bound, tenants, made, failure);
      return failure;
    }
    used += change.bytes;
    made[turn.tenant] = turn.entry + 1;
  }
  return std::nullopt;
}

bool overflows(const NodeResult& node) {
  return node.host_peak > node.host_capacity.value_or(unlimited) ||
         node.nvme_peak > node.nvme_capacity.value_or(unlimited);
}

Bytes limit_from(std::optional<Count> mebibytes) {
  return mebibytes ? *mebibytes * MiB : unlimited;
}

}  // namespace

HostMemory::HostMemory(const AllocatorSettings& settings)
    : max_rounded_(limit_from(settings.pinned_max_round_threshold_mb)),
      max_cached_(limit_from(settings.pinned_max_cached_size_mb)) {}

std::int64_t HostMemory::allocate(BufferId buffer, const BufferInfo& info, const Moment& at) {
  Block block{info.bytes, info.space};
  Bytes taken = block.size;
  if (info.space == Space::pinned && info.bytes > 0) {
    if (info.bytes <= max_rounded_) block.size = Bytes(std::bit_ceil(std::uint64_t(info.bytes)));
    Count& cached = cached_[block.size];
    taken = cached > 0 ? 0 : block.size;
    if (cached > 0) --cached;
  }
  log_.push_back({at, taken, buffer, 1, info.space == Space::nvme});
  if (spare_.empty()) return append<std::int64_t>(blocks_, block);
  const std::int64_t number = spare_.back();
  spare_.pop_back();
  blocks_[number] = block;
  return number;
}

void HostMemory::hand_over(BufferId from, BufferId to, bool nvme, const Moment& at) {
  log_.push_back({at, 0, from, -1, nvme});
  if (to != no<BufferId>) log_.push_back({at, 0, to, 1, nvme});
}

void HostMemory::release(std::int64_t number, const Moment& at) {
  const Block& block = blocks_[number];
  spare_.push_back(number);
  if (block.size == 0) return;
  if (block.space == Space::pinned && block.size <= max_cached_) {
    ++cached_[block.size];
  } else {
    log_.push_back({.at = at, .bytes = -block.size, .nvme = block.space == Space::nvme});
  }
}

void HostMemory::describe(Duration skipped, StateSignature& state) const {
  state.add(cached_.size());
  for (const auto& [size, count] : cached_) state.add(size, count);
  for (std::size_t entry = log_.size(); entry-- > 0;) {
    const HostChange& change = log_[entry];
    if (change.at.time - skipped <= state.now) break;
    state.add(change.at.time - skipped, change.at.phase, change.bytes, change.buffer,
              change.instances);
  }
  state.add(0);
}

void HostMemory::postpone(Duration now, Duration by) {
  for (auto change = log_.rbegin(); change != log_.rend() && change->at.time > now; ++change) {
    change->at.time += by;
  }
}

void keep_first(std::optional<Failure>& first, std::optional<Failure> other) {
  const auto order = [](const Failure& failure) {
    return std::tuple(failure.time, failure.rank, failure.device);
  };
  if (other && (!first || order(*other) < order(*first))) first = std::move(other);
}

HostUse total_host_use(const BoundProgram& bound, const cost::Costs& costs,
                       const std::vector<std::span<const HostChange>>& logs) {
  const std::vector<int>& node_of = bound.node_of_rank;
  std::vector<std::vector<int>> ranks_of(*std::max_element(node_of.begin(), node_of.end()) + 1);
  for (std::size_t rank = 0; rank < node_of.size(); ++rank) {
    ranks_of[node_of[rank]].push_back(int(rank));
  }

  HostUse use;
  // Nodes with the same limits and the same classes of ranks are merged once.
  std::map<std::vector<std::int64_t>, std::size_t> first_like;
  std::vector<std::int64_t> likeness;
  for (const std::vector<int>& ranks : ranks_of) {
    const cost::HostLimits limits = costs.host(int(use.nodes.size()));
    likeness = {limits.memory.value_or(-1), limits.nvme.value_or(-1)};
    for (const int rank : ranks) likeness.push_back(bound.class_of_rank[rank]);
    const auto [like, added] = first_like.try_emplace(likeness, use.nodes.size());
    if (!added) {
      use.nodes.push_back(use.nodes[like->second]);
      continue;
    }

    std::vector<Tenant> each, folded;
    for (const int rank : ranks) {
      const Tenant& tenant = each.emplace_back(Tenant{logs[bound.class_of_rank[rank]], 1, rank});
      if (!folded.empty() && folded.back().log.data() == tenant.log.data()) {
        ++folded.back().ranks;
      } else {
        folded.push_back(tenant);
      }
    }
    NodeResult node{.host_capacity = limits.memory, .nvme_capacity = limits.nvme};
    find_peaks(folded, node);
    if (overflows(node)) keep_first(use.failure, find_failure(bound, each, node));
    use.nodes.push_back(node);
  }
  return use;
}

}  // namespace shardsim::engine
