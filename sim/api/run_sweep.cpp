#include "sim/api/run_sweep.hpp"

#include <filesystem>
#include <mutex>

#include "sim/report/prose.hpp"
#include "sim/study/parallel.hpp"

namespace shardsim::api {
namespace {

namespace fs = std::filesystem;
using store::Journal;

/// The HDF5 file is built in memory, and a run's timelines take up to a few MiB of it.
constexpr std::size_t max_timeline_points = 1000;

std::string count_text(std::size_t count) { return report::with_commas(static_cast<Count>(count)); }

void check_options(const study::Sweep& sweep, const SweepOptions& options) {
  if (options.files.timelines && options.files.hdf5.empty()) {
    throw InputError({}, "timelines are kept in the HDF5 file; name one with -o");
  }
  if (options.files.timelines && sweep.size() > max_timeline_points) {
    throw InputError({}, "timelines are kept for at most {} points, not {}; vary fewer values",
                     max_timeline_points, sweep.size());
  }
  if (options.resume && options.journal().empty()) {
    throw InputError({}, "only a sweep into a file can be resumed; give the same -o or --csv");
  }
}

void begin(Journal& journal, const study::Sweep& sweep, const Library& library,
           const SweepOptions& options) {
  const std::string path = options.journal(), identity = store::sweep_identity(sweep, library);
  if (options.resume && journal.finished() > 0) {
    if (journal.identity() != identity) {
      throw InputError({},
                       "cannot resume: '{}' is from another scenario, other values or another "
                       "version of shardsim; repeat the first command, or leave out --resume",
                       path);
    }
    options.files.on_notice(fmt::format("resuming with {} of {} points finished",
                                        count_text(journal.finished()), count_text(sweep.size())));
    return;
  }
  if (options.resume)
    options.files.on_notice(fmt::format("'{}' holds no points; starting from the first", path));
  if (journal.finished() > 0) {
    fs::copy_file(path, path + ".old", fs::copy_options::overwrite_existing);
    options.files.on_notice(
        fmt::format("starting afresh; to --resume the interrupted sweep instead, rename "
                    "'{0}.old' to '{0}'",
                    path));
  }
  journal.start(identity);
}

void simulate_rest(Journal& journal, const study::Sweep& sweep, const Library& library,
                   const SweepOptions& options) {
  const bool prints = static_cast<bool>(options.on_row);
  if (prints) journal.forget_points_without_json();
  std::vector<std::uint32_t> rest;
  for (std::uint32_t index = 0; index < sweep.size(); ++index) {
    if (!journal.has(index)) rest.push_back(index);
  }
  std::size_t told = 0;
  const auto tell = [&] {
    for (; prints && told < sweep.size() && journal.has(told); ++told) {
      options.on_row(journal.json(told));
    }
    if (options.on_progress) options.on_progress(journal.finished());
  };
  tell();
  std::mutex mutex;
  const DeliverRow deliver = [&](std::size_t index, const Value& row) {
    const Journal::Record record = store::journal_record(index, row, prints);
    const std::scoped_lock lock(mutex);
    journal.add(record);
    tell();
  };
  if (options.run_elsewhere) {
    options.run_elsewhere(rest, deliver);
  } else {
    analysis::SharedWork shared;
    study::in_parallel(rest.size(), options.jobs, [&](std::size_t position) {
      const std::size_t index = rest[position];
      const Value point = sweep.point(index);
      deliver(index,
              study::simulate_point(point, [&] { return sweep.document(point); }, library, shared));
    });
  }
  ensure(journal.finished() == sweep.size(), "every point of a sweep gives a row");
}

}  // namespace

std::string SweepOptions::journal() const {
  for (const std::string& path : {files.hdf5, files.csv}) {
    std::error_code absent;
    const bool is_device = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
    if (!path.empty() && !is_device && !fs::is_other(fs::status(path, absent))) {
      return path + ".partial";
    }
  }
  return {};
}

SweepOutcome run_sweep(const study::Sweep& sweep, const Library& library,
                       const SweepOptions& options) {
  check_options(sweep, options);
  const std::string path = options.journal();
  Journal journal(path, sweep.size());
  if (!path.empty()) begin(journal, sweep, library, options);
  try {
    simulate_rest(journal, sweep, library, options);
    const report::SweepReport table = store::write_sweep(sweep, journal, library, options.files);
    if (!path.empty()) journal.remove();
    return {table.text(), table.warnings(), table.defects()};
  } catch (const std::system_error&) {
    if (!path.empty()) {
      options.files.on_notice(
          fmt::format("'{}' keeps {} finished points; --resume completes the sweep", path,
                      count_text(journal.finished())));
    }
    throw;
  }
}

}  // namespace shardsim::api
