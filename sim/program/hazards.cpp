#include "sim/program/hazards.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "sim/program/dump.hpp"
#include "sim/program/names.hpp"

namespace shardsim::program {
namespace {

template <typename Clock>
void learn(Clock& clock, const Clock& other) {
  for (std::size_t i = 0; i < stream_count; ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

Hazards::Key Hazards::key(std::uint32_t buffer, std::uint32_t frame) const {
  return Key{program_.buffers[buffer].framed ? frame : 0} << 32 | buffer;
}

const Buffer& Hazards::buffer(Key key) const { return program_.buffers[std::uint32_t(key)]; }

void Hazards::report(Key key, const std::string& problem) {
  problems_.push_back(fmt::format("{} {}", describe(program_, BufferId(key)), problem));
}

std::vector<std::string> Hazards::take_problems() { return std::exchange(problems_, {}); }

Hazards::Allocation* Hazards::find(Key key, const char* action) {
  const auto found = live_.find(key);
  if (found != live_.end()) return &found->second;
  report(key, fmt::format("is {} while it is not allocated", action));
  return nullptr;
}

/// Whatever the host has waited for precedes all that it issues afterwards.
Hazards::Clock& Hazards::known(Stream stream) {
  Clock& clock = lanes_[index(stream)].known;
  learn(clock, lanes_[index(Stream::host)].known);
  return clock;
}

void Hazards::occupy(Key key, const Allocation& allocation) {
  if (!live_.insert_or_assign(key, allocation).second) {
    report(key, "leaks: it is allocated again before it is freed");
  }
}

void Hazards::allocate(Key key, Stream stream) {
  if (buffer(key).space != Space::device || buffer(key).bytes == 0) {
    return occupy(key, {.pool = Stream::host});
  }
  Lane& pool = lanes_[index(stream)];
  for (Loose& loose : pool.loose) loose.reused = true;
  occupy(key, {.pool = stream, .inherited = pool.last_on_freed});
}

void Hazards::free(Key key) {
  const Allocation* freed = find(key, "freed");
  if (freed == nullptr) return;
  Lane& pool = lanes_[index(freed->pool)];
  const bool defers = buffer(key).space == Space::device || buffer(key).space == Space::pinned;
  pool.last_on_freed = std::max(pool.last_on_freed, freed->accesses[index(freed->pool)]);
  for (std::size_t user = 0; user < stream_count && buffer(key).bytes > 0; ++user) {
    const std::int64_t work = freed->accesses[user];
    if (work <= known(freed->pool)[user] || (defers && freed->recorded[user])) continue;
    if (freed->pool == Stream::host) {
      report(key, fmt::format("is freed while stream {} may still use it", name_of(Stream(user))));
    } else {
      pool.loose.push_back({key, Stream(user), work});
    }
  }
  live_.erase(key);
}

void Hazards::move(Key from, Key to) {
  const Allocation* source = find(from, "moved");
  if (source == nullptr) return;
  if (buffer(from).space != buffer(to).space) report(to, "takes over memory of another space");
  const Allocation moved = *source;
  live_.erase(from);
  occupy(to, moved);
}

/// A use is a piece of work that takes no time.
void Hazards::access(Key key, Stream stream, bool writes) {
  work(stream);
  Allocation* used = find(key, "used");
  if (used == nullptr) return;
  const Clock& clock = lanes_[index(stream)].known;
  const auto missing_wait = [&](Stream other, const char* reason) {
    report(key, fmt::format("is {} on stream {} without a wait for stream {}, {}",
                            writes ? "written" : "read", name_of(stream), name_of(other), reason));
  };
  for (std::size_t other = 0; other < stream_count; ++other) {
    if (used->writes[other] > clock[other]) {
      missing_wait(Stream(other), "which writes it");
    } else if (writes && used->accesses[other] > clock[other]) {
      missing_wait(Stream(other), "which reads it");
    }
  }
  if (used->inherited > clock[index(used->pool)]) {
    missing_wait(used->pool, "which may still use the memory that it was given");
  }
  used->accesses[index(stream)] = clock[index(stream)];
  if (writes) used->writes[index(stream)] = clock[index(stream)];
}

void Hazards::work(Stream stream) {
  Lane& lane = lanes_[index(stream)];
  ++known(stream)[index(stream)];
  std::erase_if(lane.loose, [&](const Loose& loose) {
    const bool done = loose.work <= lane.known[index(loose.user)];
    if (!done && loose.reused) {
      report(loose.key, fmt::format("is freed, and stream {} may reuse its memory while stream {} "
                                    "uses it: it needs record_stream or a wait",
                                    name_of(stream), name_of(loose.user)));
    }
    return done || loose.reused;
  });
}

void Hazards::sync_device() {
  for (std::size_t stream = 0; stream < stream_count; ++stream) {
    if (!carries_messages(Stream(stream))) learn(known(Stream::host), lanes_[stream].known);
  }
}

void Hazards::follow(const Instruction& instruction, std::uint32_t frame) {
  const auto [op, stream, a, b] = instruction;
  switch (op) {
    case Op::kernel:
    case Op::transfer:
    case Op::receive:
      return work(stream);
    case Op::alloc:
      return allocate(key(a, frame), stream);
    case Op::free:
      return free(key(a, frame));
    case Op::move:
      return move(key(a, frame), key(b, frame));
    case Op::record_stream:
      if (Allocation* held = find(key(a, frame), "recorded")) held->recorded[index(stream)] = true;
      return;
    case Op::use:
      return access(key(a, frame), stream, b != 0);
    case Op::record_event:
      events_[a] = known(stream);
      return;
    case Op::wait_event:
      return learn(known(stream), events_[a]);
    case Op::sync_event:
      return learn(known(Stream::host), events_[a]);
    case Op::sync_stream:
      return learn(known(Stream::host), known(stream));
    case Op::sync_device:
    case Op::empty_cache:
      return sync_device();
    default:
      return;
  }
}

void Hazards::end_section() {
  for (const Lane& lane : lanes_) learn(known(Stream::host), lane.known);
  std::vector<Key> leaked;
  for (const auto& [key, allocation] : live_) {
    if (buffer(key).framed) leaked.push_back(key);
  }
  std::sort(leaked.begin(), leaked.end());
  for (const Key key : leaked) {
    report(key, "leaks: it is framed and outlives its section");
    live_.erase(key);
  }
}

}  // namespace shardsim::program
