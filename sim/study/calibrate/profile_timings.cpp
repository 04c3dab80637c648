#include "sim/study/calibrate/profile_timings.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "sim/input/file.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "sim/study/compare/compare.hpp"

namespace shardsim::study {
namespace {

using importers::Profile;

/// A row of a timing table, without its time.
struct TracedWork {
  std::string op, dtype;
  Count batch = 0, m = 0, n = 0, k = 0, bytes = 0, ranks = 0;

  auto operator<=>(const TracedWork&) const = default;
};
using TracedTimes = std::map<TracedWork, std::vector<Weighted>>;

constexpr auto traced_collectives =
    std::to_array<std::string_view>({"all_reduce", "all_gather", "reduce_scatter", "broadcast"});

/// Empty for a type that is not timed.
std::string_view traced_dtype(std::string_view type) {
  return type == "float"           ? "fp32"
         : type == "c10::Half"     ? "fp16"
         : type == "c10::BFloat16" ? "bf16"
                                   : "";
}

/// What the operator launched on the GPU: split-K and memsets make that several events.
std::vector<const Profile::DeviceEvent*> launched_by(const Profile::Operator& op,
                                                     const Profile& profile) {
  std::vector<const Profile::DeviceEvent*> events;
  auto event =
      std::ranges::lower_bound(profile.events, op.start, {}, &Profile::DeviceEvent::launched);
  for (; event != profile.events.end() && event->launched <= op.end; ++event) {
    if (event->thread == op.thread) events.push_back(&*event);
  }
  return events;
}

void add_matmuls(const Profile& profile, const std::vector<Work>& kinds, TracedTimes& times) {
  for (const Profile::Operator& op : profile.operators) {
    // addmm's first input is the bias.
    const std::size_t first = op.name == "aten::addmm" ? 1 : 0;
    if (!op.name.starts_with("aten::") || op.shapes.size() < first + 2) continue;
    const std::vector<Count>&a = op.shapes[first], &b = op.shapes[first + 1];
    if (a.size() < 2 || b.size() != a.size() || traced_dtype(op.type).empty()) continue;
    TracedWork work{"gemm",
                    std::string(traced_dtype(op.type)),
                    a.size() > 2 ? a.front() : 1,
                    a[a.size() - 2],
                    b.back(),
                    a.back()};
    double time = 0;
    for (const Profile::DeviceEvent* event : launched_by(op, profile)) {
      if (kinds[event->name] != Work::matmul) continue;
      time += event->end - event->start;
      // Only the kernel's name shows that fp32 ran on tensor cores.
      const std::string& name = profile.names[event->name];
      if (work.dtype == "fp32" &&
          (name.find("tf32") != std::string::npos || name.find("tensorop") != std::string::npos))
        work.dtype = "tf32";
    }
    if (time > 0 && std::min({work.batch, work.m, work.n, work.k}) > 0)
      times[work].push_back({time});
  }
}

void add_copies(const Profile& profile, TracedTimes& times) {
  for (const Profile::DeviceEvent& event : profile.events) {
    const std::string& name = profile.names[event.name];
    const auto says = [&](const char* part) { return name.find(part) != std::string::npos; };
    if (event.bytes < 4 * MiB || event.end <= event.start || !(says("HtoD") || says("DtoH")) ||
        !(says("Pinned") || says("Pageable")))
      continue;
    const std::string op = fmt::format("{}{}", says("HtoD") ? "upload" : "download",
                                       says("Pageable") ? "_pageable" : "");
    times[{.op = op, .bytes = event.bytes}].push_back({event.end - event.start});
  }
}

/// The collectives over all ranks, in the order in which the rank issued them.
std::vector<std::pair<TracedWork, double>> collectives_in(const Profile& profile,
                                                          const std::vector<Work>& kinds) {
  std::vector<std::pair<TracedWork, double>> found;
  const Count ranks = profile.world_size.value_or(1);
  for (const Profile::Operator& op : profile.operators) {
    const auto kind = std::ranges::find_if(traced_collectives, [&](std::string_view name) {
      return op.name.find(name) != std::string::npos;
    });
    if (kind == traced_collectives.end() || op.shapes.empty() || traced_dtype(op.type).empty())
      continue;
    // An all-gather's input is one shard.
    double bytes =
        (op.type == "float" ? 4 : 2) * static_cast<double>(*kind == "all_gather" ? ranks : 1);
    for (const Count size : op.shapes.front()) bytes *= static_cast<double>(size);
    for (const Profile::DeviceEvent* event : launched_by(op, profile)) {
      const bool is_of_all =
          event->group_size == ranks || (event->group_size == 0 && profile.process_groups == 1);
      if (kinds[event->name] != Work::communication || !is_of_all || bytes < 1 || bytes > 1e12)
        continue;
      found.push_back(
          {{.op = std::string(*kind), .bytes = static_cast<Count>(bytes), .ranks = ranks},
           event->end - event->start});
    }
  }
  return found;
}

Value timing_row(const TracedWork& work, double time_us, const Where& where) {
  Value::Map row{{"op", Value::text(work.op, where)}, {"time_us", Value::real(time_us, where)}};
  if (!work.dtype.empty()) row.emplace_back("dtype", Value::text(work.dtype, where));
  for (const auto& [column, size] : {std::pair{"batch", work.batch},
                                     {"m", work.m},
                                     {"n", work.n},
                                     {"k", work.k},
                                     {"bytes", work.bytes},
                                     {"ranks", work.ranks}}) {
    if (size > 0) row.emplace_back(column, Value::integer(size, where));
  }
  return Value::map(std::move(row), where);
}

}  // namespace

std::vector<Experiment> profile_experiments(const std::vector<std::string>& paths,
                                            const Library& library,
                                            std::vector<std::string>& warnings) {
  TracedTimes times;
  // A collective's kernel mostly waits. Only the shortest over all ranks measures the links.
  std::vector<std::pair<TracedWork, double>> shortest;
  std::set<Count> ranks;
  Count world_size = 1;
  bool agree = true;
  for (const std::string& path : paths) {
    const Profile profile = importers::read_profile(path);
    const std::vector<Work> kinds = kernel_kinds(profile, library);
    add_matmuls(profile, kinds, times);
    add_copies(profile, times);
    if (profile.operators.empty())
      warnings.push_back(
          path + " has no shapes, so its matmuls are not fitted; record with record_shapes=True");
    const auto own = collectives_in(profile, kinds);
    if (ranks.empty()) shortest = own;
    const auto work = &std::pair<TracedWork, double>::first;
    agree = agree && std::ranges::equal(own, shortest, {}, work, work);
    for (std::size_t i = 0; agree && i < own.size(); ++i)
      shortest[i].second = std::min(shortest[i].second, own[i].second);
    ranks.insert(profile.rank.value_or(0));
    world_size = std::max(world_size, profile.world_size.value_or(1));
  }
  if (world_size > 1 && agree && std::ssize(ranks) == world_size) {
    for (const auto& [work, time] : shortest) times[work].push_back({std::max(time, 1.0)});
  } else if (world_size > 1) {
    warnings.push_back(fmt::format(
        "collectives are not fitted: that takes the same steps from all {} ranks", world_size));
  }
  if (times.empty()) return {};

  std::vector<Value> rows;
  for (const auto& [work, each] : times)
    rows.push_back(timing_row(work, quantile(each, 0.5), input::place_of(paths.front())));
  std::vector<Experiment> experiments = experiments_of(rows, paths.front());
  for (Experiment& experiment : experiments) {
    for (Timing& timing : experiment.timings) timing.is_sustained = true;
  }
  return experiments;
}

}  // namespace shardsim::study
