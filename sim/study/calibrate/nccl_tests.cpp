// The output of NVIDIA's nccl-tests. A run lists its ranks, names its columns and has one row for
// each size:
//
//   #  Rank  0 Group  0 Pid 4242 on node-a device  0 [0x07] NVIDIA A100-SXM4-80GB
//   #       size   count   type   redop   root     time   algbw   busbw  #wrong  ...
//        1048576  262144  float     sum     -1    38.85   26.99   47.23       0  ...
#include <algorithm>
#include <cmath>
#include <set>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/words.hpp"
#include "sim/study/calibrate/measurements.hpp"

namespace shardsim::study {
namespace {

using Words = std::vector<std::string_view>;

struct Row {
  Bytes bytes = 0;
  double seconds = 0;
  double bus_factor = 0;  ///< busbw / algbw
  bool reduces = false, averages = false;
  int line = 0;
};

struct Run {
  Where where;
  std::optional<TransferKind> kind;
  std::set<std::int64_t> ranks;
  std::set<std::string_view> hosts, groups;
  std::vector<Row> rows;
};

std::optional<TransferKind> kind_named(std::string_view line) {
  for (const auto& [name, kind] : {std::pair{"all_reduce_perf", TransferKind::all_reduce},
                                   {"all_gather_perf", TransferKind::all_gather},
                                   {"reduce_scatter_perf", TransferKind::reduce_scatter},
                                   {"broadcast_perf", TransferKind::broadcast},
                                   {"alltoall_perf", TransferKind::all_to_all},
                                   {"sendrecv_perf", TransferKind::shift}}) {
    if (line.find(name) != std::string_view::npos) return kind;
  }
  return std::nullopt;
}

/// The word after `label`, or nothing.
std::string_view after(const Words& words, std::string_view label) {
  const auto found = std::find(words.begin(), words.end(), label);
  return words.end() - found > 1 ? found[1] : "";
}

/// Older versions leave out `redop` or `root`, so the time is found from the end: a row closes with
/// time, algbw, busbw and an error count, out of place and then in place.
std::optional<Row> row_of(Words words) {
  if (words.size() > 2 && words.back().find(':') != std::string_view::npos)
    words.resize(words.size() - 2);  // A timestamp.
  constexpr std::size_t results = 8;
  if (words.size() < 3 + results) return std::nullopt;
  const auto first = words.end() - results;
  const auto bytes = parse_integer(words[0]), elements = parse_integer(words[1]);
  const auto time = parse_real(first[0]), algorithm = parse_real(first[1]),
             bus = parse_real(first[2]);
  if (!bytes || !elements || !time || !algorithm || !bus) return std::nullopt;
  if (*bytes <= 0 || *bytes > 1024 * GiB || *time < 1e-3 || *time > 1e12) return std::nullopt;
  const std::string_view operation = words[3];
  return Row{*bytes, *time * 1e-6, *algorithm > 0 ? *bus / *algorithm : 0,
             operation != "none" && !parse_real(operation), operation == "avg"};
}

/// Older versions do not name the test. The ratio of the two bandwidths tells the reductions apart,
/// and a file name such as all_gather.txt the others.
TransferKind infer_kind(const Run& run) {
  const Row& row = *std::max_element(run.rows.begin(), run.rows.end(),
                                     [](const Row& a, const Row& b) { return a.bytes < b.bytes; });
  const auto n = static_cast<double>(run.ranks.size());
  if (!row.reduces) {
    const std::string file(split(*run.where.source, '/').back());
    if (const auto kind = kind_named(file.substr(0, file.find('.')) + "_perf")) return *kind;
  }
  if (row.reduces && std::abs(row.bus_factor - 2 * (n - 1) / n) < 0.02)
    return TransferKind::all_reduce;
  if (row.reduces && std::abs(row.bus_factor - (n - 1) / n) < 0.02)
    return TransferKind::reduce_scatter;
  throw InputError(
      run.where,
      "cannot tell which collective this is; put a line such as '# all_gather_perf' above it");
}

Experiment experiment_of(const Run& run) {
  const auto ranks = static_cast<int>(run.ranks.size()), nodes = static_cast<int>(run.hosts.size());
  if (ranks < 2) {
    throw InputError(run.where,
                     "found {} '# Rank ... on HOST' lines; keep the output's header, and run on "
                     "two GPUs or more",
                     ranks);
  }
  if (ranks % nodes != 0) {
    throw InputError(run.where, "{} ranks do not divide among {} hosts; run as many on each", ranks,
                     nodes);
  }
  if (run.groups.size() > 1) {
    throw InputError(run.where, "the ranks are in {} groups; run it without NCCL_TESTS_SPLIT",
                     run.groups.size());
  }
  Experiment experiment{.source = *run.where.source};
  experiment.scenario.cluster.world_size = ranks;
  if (nodes > 1) experiment.scenario.cluster.gpus_per_node = ranks / nodes;
  const TransferKind kind = run.kind ? *run.kind : infer_kind(run);
  for (const Row& row : run.rows) {
    experiment.timings.push_back(
        {.work = LoneTransfer{{.size = ranks}, {kind, row.bytes, row.averages}},
         .seconds = row.seconds,
         .where = {run.where.source, row.line}});
  }
  return experiment;
}

}  // namespace

std::vector<Experiment> parse_nccl_tests(std::string_view text, const std::string& source) {
  input::check_length(text, max_measurement_bytes, source);
  Where where = input::place_of(source);
  std::vector<Run> runs(1);
  for (const std::string_view line : split(text, '\n')) {
    ++where.line;
    Words words = input::words_of(line);
    // mpirun --tag-output and srun --label put the rank in front.
    if (const std::size_t tag = line.find(">:");
        line.starts_with('[') && tag != std::string_view::npos) {
      words = input::words_of(line.substr(tag + 2));
    } else if (!words.empty() && words.front().ends_with(':')) {
      words.erase(words.begin());
    }
    const auto rank = parse_integer(after(words, "Rank"));
    const bool lists_rank = rank && !after(words, "on").empty() && !after(words, "Pid").empty();
    const auto kind =
        line.find("concluded") == std::string_view::npos ? kind_named(line) : std::nullopt;
    if ((lists_rank || kind) && !runs.back().rows.empty()) runs.emplace_back();
    Run& run = runs.back();
    if (kind) run.kind = kind;
    if (lists_rank) {
      run.ranks.insert(*rank);
      run.hosts.insert(after(words, "on"));
      run.groups.insert(after(words, "Group"));
    } else if (const auto row = row_of(words)) {
      if (run.rows.empty()) run.where = where;
      run.rows.push_back(*row);
      run.rows.back().line = where.line;
    }
  }
  if (runs.back().rows.empty()) runs.pop_back();
  if (runs.empty())
    throw InputError(
        input::place_of(source),
        "holds no rows of nccl-tests; give the whole output of a test such as all_reduce_perf");
  std::vector<Experiment> experiments;
  experiments.reserve(runs.size());
  for (const Run& run : runs) experiments.push_back(experiment_of(run));
  return experiments;
}

}  // namespace shardsim::study
