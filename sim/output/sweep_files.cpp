// Points go into a journal as they finish. Every output is then made from the journal in point
// order, so it is the same for any number of threads and of interruptions.
#include "sim/output/sweep_files.hpp"

#include <filesystem>
#include <mutex>
#include <optional>
#include <system_error>

#include "sim/base/version.hpp"
#include "sim/output/atomic_file.hpp"
#include "sim/output/journal.hpp"
#include "sim/output/json.hpp"
#include "sim/output/prose.hpp"
#include "sim/output/run_file.hpp"
#include "sim/output/scenario_text.hpp"
#include "sim/output/sweep_report.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/parallel.hpp"

namespace shardsim::output {
namespace {

namespace fs = std::filesystem;

/// The HDF5 file is built in memory, and a run's timelines take up to a few MiB of it.
constexpr std::size_t max_timeline_points = 1000;

std::string count_text(std::size_t count) { return with_commas(static_cast<Count>(count)); }

void notify(const SweepOptions& options, const std::string& text) {
  if (options.on_notice) options.on_notice(text);
}

void check_options(const study::Sweep& sweep, const SweepOptions& options) {
  if (options.timelines && options.hdf5.empty()) {
    throw InputError({}, "timelines are kept in the HDF5 file; name one with -o");
  }
  if (options.timelines && sweep.size() > max_timeline_points) {
    throw InputError({}, "timelines are kept for at most {} points, not {}; vary fewer values",
                     max_timeline_points, sweep.size());
  }
  if (options.resume && options.journal().empty()) {
    throw InputError({}, "only a sweep into a file can be resumed; give the same -o or --csv");
  }
}

/// The scenario as `show` prints it; as it was given, where only its points are valid.
Value shown(const Value& document, const Library& library) {
  try {
    return scenario_document(
        analysis::prepare(parse_scenario(document, library), library).scenario);
  } catch (const InputError&) {
    return document;
  }
}

/// Changes with anything that a row depends on, the files that the scenario names included.
std::string identity_of(const study::Sweep& sweep, const Library& library) {
  std::string text = to_json(sweep.base());
  const auto add_named = [&](const Value& document) {
    try {
      const Scenario scenario = parse_scenario(document, library);
      text += to_json(
          Value::list({scenario.model.document, scenario.cluster.machine, scenario.cluster.gpu}));
    } catch (const InputError& error) {
      text += error.what();
    }
  };
  for (const study::Sweep::Axis& axis : sweep.axes()) {
    text += axis.key + to_json(Value::list(axis.values));
  }
  try {
    const Value document = study::point_document(sweep.base(), sweep.point(0));
    add_named(document);
    for (const auto& [key, values] : sweep.axes()) {
      if (key != "model" && key != "cluster" && key != keys::machine && key != keys::gpu) {
        continue;
      }
      for (const Value& value : values) add_named(with_setting(document, key, value));
    }
  } catch (const InputError& error) {
    text += error.what();
  }
  for (const std::string& column : summary_columns()) text += column;
  return fmt::format("shardsim {} sweep {:016x}", version(), std::hash<std::string>()(text));
}

/// The row's `summary_cells` and after them its warnings. Its JSON is six times as long, and is
/// kept only where it is to be printed.
Journal::Record record_of(std::size_t index, const Value& row, bool with_json) {
  Value::List scalars = summary_cells(row);
  std::string warnings;
  if (const Value* list = row.find("warnings")) {
    for (const Value& warning : list->items()) warnings += warning.as_text() + '\n';
  }
  scalars.push_back(Value::text(std::move(warnings)));
  return {index, with_json ? to_json(row) : "", scalars};
}

void write_points(Hdf5File& file, const study::Sweep& sweep, const Journal& journal) {
  Value::List names;
  std::vector<Value> cells(sweep.size());
  const auto add_column = [&](const std::string& name, const auto& cell) {
    for (std::size_t index = 0; index < cells.size(); ++index) cells[index] = cell(index);
    write_column(file, "/sweep/" + name, cells);
    names.push_back(Value::text(name));
  };
  for (const study::Sweep::Axis& axis : sweep.axes()) {
    add_column(axis.key, [&](std::size_t index) { return sweep.point(index).at(axis.key); });
  }
  file.attribute("/sweep", "varied", Value::list(names));
  for (std::size_t column = 0; column < summary_columns().size(); ++column) {
    add_column(summary_columns()[column],
               [&](std::size_t index) { return journal.scalar(index, column); });
  }
  file.attribute("/sweep", "columns", Value::list(names));
}

/// Simulating a point again gives the same run, and costs less than keeping its timelines would.
void write_timelines(Hdf5File& file, const study::Sweep& sweep, const Journal& journal,
                     const Library& library, const SweepOptions& options) {
  for (std::size_t index = 0; index < sweep.size(); ++index) {
    if (!journal.scalar(index, summary_columns().size() - 1).as_text().empty()) continue;
    try {
      const analysis::Run run = study::evaluate(
          study::point_document(sweep.base(), sweep.point(index)), library, {.timelines = true});
      write_run(file, run, analysis::summarize(run), fmt::format("/points/{}", index));
    } catch (const InputError& too_long) {
      notify(options, fmt::format("point {} has no timelines: {}", index, too_long.what()));
    }
  }
}

std::string sweep_image(const study::Sweep& sweep, const study::Topic& topic,
                        const Journal& journal, const Library& library,
                        const SweepOptions& options) {
  Value::Map block;
  for (const auto& [key, values] : sweep.axes()) block.emplace_back(key, Value::list(values));
  Hdf5File file(
      scenario_yaml(shown(sweep.base(), library).with("sweep", Value::map(std::move(block)))));
  write_points(file, sweep, journal);
  file.attribute("/sweep", "model", Value::text(topic.model));
  file.attribute("/sweep", "gpu", Value::text(topic.gpu));
  file.attribute("/sweep", "counts", Value::text(counted(topic.takes_tokens)));
  if (options.timelines) write_timelines(file, sweep, journal, library, options);
  return file.image();
}

/// Neither file replaces an earlier one until both are written.
SweepOutcome write_outputs(const study::Sweep& sweep, const Journal& journal,
                           const Library& library, const SweepOptions& options) {
  const study::Topic topic = study::topic_of(sweep, library);
  const std::string image =
      options.hdf5.empty() ? "" : sweep_image(sweep, topic, journal, library, options);
  std::optional<AtomicFile> csv;
  if (!options.csv.empty()) {
    Value::List names;
    for (const study::Sweep::Axis& axis : sweep.axes()) names.push_back(Value::text(axis.key));
    for (const std::string& name : summary_columns()) names.push_back(Value::text(name));
    csv.emplace(options.csv).write(csv_line(names));
  }
  SweepReport report(sweep, counted(topic.takes_tokens));
  for (std::size_t index = 0; index < sweep.size(); ++index) {
    const Value point = sweep.point(index);
    Value::List cells = journal.scalars(index);
    const std::string warnings = cells.back().as_text();
    cells.pop_back();
    report.add(point, cells, warnings);
    if (!csv) continue;
    Value::List line;
    for (const auto& [key, value] : point.entries()) line.push_back(value);
    line.insert(line.end(), cells.begin(), cells.end());
    csv->write(csv_line(line));
  }
  if (csv) csv->flush();
  if (!options.hdf5.empty()) write_file(options.hdf5, image);
  if (csv) csv->commit();
  return {report.text(), report.warnings(), report.defects()};
}

void begin(Journal& journal, const study::Sweep& sweep, const Library& library,
           const SweepOptions& options) {
  const std::string path = options.journal(), identity = identity_of(sweep, library);
  if (options.resume && journal.finished() > 0) {
    if (journal.identity() != identity) {
      throw InputError({},
                       "cannot resume: '{}' is from another scenario, other values or another "
                       "version of shardsim; repeat the first command, or leave out --resume",
                       path);
    }
    notify(options, fmt::format("resuming with {} of {} points finished",
                                count_text(journal.finished()), count_text(sweep.size())));
    return;
  }
  if (options.resume)
    notify(options, fmt::format("'{}' holds no points; starting from the first", path));
  if (journal.finished() > 0) {
    fs::copy_file(path, path + ".old", fs::copy_options::overwrite_existing);
    notify(options,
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
    const Journal::Record record = record_of(index, row, prints);
    const std::scoped_lock lock(mutex);
    journal.add(record);
    tell();
  };
  if (options.farm_out) {
    options.farm_out(rest, deliver);
  } else {
    study::in_parallel(rest.size(), options.jobs, [&](std::size_t position) {
      const std::size_t index = rest[position];
      deliver(index, study::simulate_point(sweep.base(), sweep.point(index), library));
    });
  }
  ensure(journal.finished() == sweep.size(), "every point of a sweep gives a row");
}

}  // namespace

std::string SweepOptions::journal() const {
  for (const std::string& path : {hdf5, csv}) {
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
    SweepOutcome outcome = write_outputs(sweep, journal, library, options);
    if (!path.empty()) journal.remove();
    return outcome;
  } catch (const std::system_error&) {
    if (!path.empty()) {
      notify(options, fmt::format("'{}' keeps {} finished points; --resume completes the sweep",
                                  path, count_text(journal.finished())));
    }
    throw;
  }
}

}  // namespace shardsim::output
