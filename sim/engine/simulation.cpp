#include "sim/engine/simulation.hpp"

#include <algorithm>

#include "sim/base/error.hpp"
#include "sim/engine/engine.hpp"
#include "sim/program/names.hpp"

namespace shardsim::engine {
namespace {

using program::name_of;
using program::Stream;

constexpr std::uint8_t woken = 1, drag_changed = 2;
constexpr std::size_t deadlock_lines = 24;

/// The first rank of each class that the transfer at the front of a stream is missing.
std::string absentees(const BoundProgram& bound, const Flows& flows, std::uint32_t channel) {
  std::string names;
  for (std::uint32_t rank = 0; rank < bound.ranks.size(); ++rank) {
    const std::vector<std::uint32_t>& ports = bound.ranks[rank].channel_of_port;
    const std::span<const Arrival> arrivals = flows.arrivals(channel);
    const auto present = std::count_if(arrivals.begin(), arrivals.end(),
                                       [&](const Arrival& each) { return each.rank == rank; });
    if (present < std::count(ports.begin(), ports.end(), channel)) {
      names += fmt::format("{} {}", names.empty() ? "rank" : ",", bound.ranks[rank].first_rank);
    }
  }
  return names;
}

std::string describe_wait(const BoundProgram& bound, const Flows& flows,
                          const Streams::Item& item) {
  if (item.kind == Streams::Item::Kind::wait) {
    return fmt::format("waits for an event of stream {}", name_of(Stream(item.target)));
  }
  const program::TransferOp& op = bound.program.transfers[item.source->a];
  const std::string what =
      fmt::format("{} \"{}\", number {} on group {}",
                  item.source->op == program::Op::receive ? "receive" : name_of(op.transfer.kind),
                  op.name, item.amount, bound.program.groups[index(op.group)].name);
  if (flows.turn(item.target) != item.amount) {
    return fmt::format("waits with {} for number {}", what, flows.turn(item.target));
  }
  return fmt::format("waits in {} for {}", what, absentees(bound, flows, item.target));
}

}  // namespace

Simulation::Simulation(const BoundProgram& bound, const SplitProgram* split, const Options& options,
                       bool limited)
    : bound_(bound),
      flows_(bound, options.shortcuts),
      queue_(bound.ranks.size()),
      skips_(options.shortcuts && !options.timelines),
      reasons_(bound.ranks.size()) {
  for (std::uint32_t rank = 0; rank < bound.ranks.size(); ++rank) {
    const MemoryPass* pass = nullptr;
    if (split != nullptr) {
      const auto shared = std::ranges::find_if(
          passes_, [&](const MemoryPass& other) { return other.serves(bound.ranks[rank]); });
      pass = shared != passes_.end()
                 ? &*shared
                 : &passes_.emplace_back(bound, *split, bound.ranks[rank], options, limited);
    }
    ranks_.push_back(std::make_unique<Rank>(bound,
                                            split != nullptr ? split->timed : bound.program.blocks,
                                            pass, flows_, rank, options, limited));
  }
}

std::optional<Failure> Simulation::run() {
  bool still_growing = false;
  for (std::uint32_t section = 0; section < bound_.program.sections.size(); ++section) {
    if (bound_.program.sections[section].only_if_still_growing && !still_growing) continue;
    run_section(section);
    if (failure_) break;
    still_growing = std::any_of(ranks_.begin(), ranks_.end(),
                                [](const auto& rank) { return rank->still_growing(); });
  }
  return failure_;
}

void Simulation::run_section(std::uint32_t section) {
  recurrence_.forget();
  for (MemoryPass& pass : passes_) pass.run(section);
  for (std::uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    ranks_[rank]->begin_section(section, now_);
    queue_.set(rank, now_);
  }
  while (true) {
    const Duration next = std::min(queue_.next(), flows_.next());
    // Another rank may still fail earlier than a host that had run ahead.
    if (next == never || (failure_ && next + skipped_ > failure_->time)) break;
    if (next > horizon - skipped_ || next < now_) {
      throw InputError({}, "the simulated steps take more than 40 days; shorten them");
    }
    now_ = next;
    run_instant();
    if (ranks_.front()->take_looped() && skips_ && !failure_) {
      skipped_ += recurrence_.skip(now_, ranks_, flows_);
    }
  }
  if (failure_) return;
  for (const auto& rank : ranks_) {
    if (!rank->finished()) report_deadlock();
    now_ = std::max(now_, rank->clock());
  }
}

inline void Simulation::touch(std::uint32_t rank, std::uint8_t reason) {
  if (reasons_[rank] == 0) touched_.push_back(rank);
  reasons_[rank] |= reason;
}

/// Transfers end, then ranks act, then transfers start. Within each of the three, order is
/// immaterial, which is what makes folding exact.
void Simulation::run_instant() {
  flows_.finish_due(now_, [&](Arrival member, Duration start) {
    ranks_[member.rank]->streams().finish_transfer(member.stream, start, now_);
    touch(member.rank, member.stream == Stream::compute ? woken : woken | drag_changed);
  });
  queue_.each_due(now_, [&](std::uint32_t rank) { touch(rank, woken); });

  events_ += Count(touched_.size());
  for (const std::uint32_t rank : touched_) {
    ranks_[rank]->step(now_);
    if (ranks_[rank]->failure()) [[unlikely]]
      keep_first(failure_, ranks_[rank]->failure());
  }

  flows_.start_ready(now_, [&](Arrival member, const cost::Plan& plan) {
    if (plan.compute_drag == 0 || member.stream == Stream::compute) return;
    ranks_[member.rank]->streams().begin_transfer(member.stream, plan.compute_drag);
    touch(member.rank, drag_changed);
  });
  for (const std::uint32_t rank : touched_) {
    if ((reasons_[rank] & drag_changed) != 0) ranks_[rank]->streams().apply_drag(now_);
    reasons_[rank] = 0;
    queue_.set(rank, ranks_[rank]->next());
  }
  touched_.clear();
}

void Simulation::report_deadlock() const {
  std::string report = fmt::format("deadlock at {}:", format_seconds(to_seconds(now_ + skipped_)));
  std::size_t lines = 0;
  for (std::size_t rank = 0; rank < ranks_.size() && lines < deadlock_lines; ++rank) {
    const Streams& streams = ranks_[rank]->streams();
    for (StreamSet rest = streams.busy(); rest != 0; rest &= rest - 1, ++lines) {
      report += fmt::format("\n  rank {}, stream {} {}", bound_.ranks[rank].first_rank,
                            name_of(first_of(rest)),
                            describe_wait(bound_, flows_, streams.front(first_of(rest))));
    }
  }
  throw std::logic_error(report);
}

HostUse Simulation::host_use(const cost::Costs& costs) const {
  std::vector<std::span<const HostChange>> logs;
  logs.reserve(ranks_.size());
  for (const auto& rank : ranks_) logs.push_back(rank->host_log());
  return total_host_use(bound_, costs, logs);
}

void Simulation::add_counters(Stats& stats) const {
  for (const auto& rank : ranks_) stats.ops += rank->ops();
  stats.events += events_;
  stats.solves += flows_.solves();
}

std::vector<ClassResult> Simulation::take_classes() {
  std::vector<ClassResult> classes;
  classes.reserve(ranks_.size());
  for (const auto& rank : ranks_) {
    std::vector<Span>& timeline = classes.emplace_back(rank->take_result()).timeline;
    std::stable_sort(timeline.begin(), timeline.end(), [](const Span& a, const Span& b) {
      return std::pair(a.start, a.instruction.stream) < std::pair(b.start, b.instruction.stream);
    });
  }
  return classes;
}

}  // namespace shardsim::engine
