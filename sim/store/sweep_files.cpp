#include "sim/store/sweep_files.hpp"

#include <optional>
#include <system_error>

#include "sim/base/version.hpp"
#include "sim/report/job_words.hpp"
#include "sim/report/json.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/sweep_report.hpp"
#include "sim/report/yaml.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/store/atomic_file.hpp"
#include "sim/store/journal.hpp"
#include "sim/store/run_file.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::store {
namespace {

/// The scenario as `show` prints it; as it was given, where only its points are valid.
Value shown(const Value& document, const Library& library) {
  try {
    return scenario_document(
        analysis::prepare(importers::read_scenario(document, library), library).scenario);
  } catch (const InputError&) {
    return document;
  }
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
  for (std::size_t column = 0; column < report::summary_columns().size(); ++column) {
    add_column(report::summary_columns()[column],
               [&](std::size_t index) { return journal.scalar(index, column); });
  }
  file.attribute("/sweep", "columns", Value::list(names));
}

/// Simulating a point again gives the same run, and costs less than keeping its timelines would.
void write_timelines(Hdf5File& file, const study::Sweep& sweep, const Journal& journal,
                     const Library& library, const SweepFiles& files) {
  for (std::size_t index = 0; index < sweep.size(); ++index) {
    if (!journal.scalar(index, report::summary_columns().size() - 1).as_text().empty()) continue;
    try {
      const analysis::Run run =
          study::evaluate(sweep.document(sweep.point(index)), library, {.timelines = true});
      write_run(file, run, analysis::summarize(run), fmt::format("/points/{}", index));
    } catch (const InputError& too_long) {
      files.on_notice(fmt::format("point {} has no timelines: {}", index, too_long.what()));
    }
  }
}

std::string sweep_image(const study::Sweep& sweep, const study::Topic& topic,
                        const Journal& journal, const Library& library, const SweepFiles& files) {
  Value::Map block;
  std::vector<std::string> varied;
  for (const auto& [key, values] : sweep.axes()) {
    block.emplace_back(key, Value::list(values));
    varied.push_back(key);
  }
  const Value scenario = shown(sweep.base(), library);
  Hdf5File file(report::scenario_yaml(scenario.with("sweep", Value::map(std::move(block)))));
  file.attribute("/sweep", "job", Value::text(report::job_words(scenario, varied)));
  write_points(file, sweep, journal);
  file.attribute("/sweep", "document", sweep.base().without("sweep"));
  file.attribute("/sweep", "model", Value::text(topic.model));
  file.attribute("/sweep", "gpu", Value::text(topic.gpu));
  file.attribute("/sweep", "counts", Value::text(report::counted(topic.takes_tokens)));
  if (files.timelines) write_timelines(file, sweep, journal, library, files);
  return file.image();
}

}  // namespace

std::string sweep_identity(const study::Sweep& sweep, const Library& library) {
  std::string text = report::to_json(sweep.base());
  const auto add_named = [&](const Value& document) {
    try {
      const Scenario scenario = importers::read_scenario(document, library);
      text += report::to_json(
          Value::list({scenario.model.document, scenario.cluster.machine, scenario.cluster.gpu}));
      const Workload& workload = scenario.workload;
      if (const Value& teacher = workload.teacher.model.document; !teacher.is_null())
        text += report::to_json(teacher);
      for (const Count length : workload.seq_len.lengths) text += fmt::format(" {}", length);
    } catch (const InputError& error) {
      text += error.what();
    }
  };
  for (const study::Sweep::Axis& axis : sweep.axes()) {
    text += axis.key + report::to_json(Value::list(axis.values));
  }
  try {
    const Value document = sweep.document(sweep.point(0));
    add_named(document);
    for (const auto& [key, values] : sweep.axes()) {
      if (key != "model" && key != "cluster" && key != keys::machine && key != keys::gpu &&
          key != keys::teacher && !key.ends_with("lengths")) {
        continue;
      }
      for (const Value& value : values) add_named(with_setting(document, key, value));
    }
  } catch (const InputError& error) {
    text += error.what();
  }
  for (const std::string& column : report::summary_columns()) text += column;
  return fmt::format("shardsim {} sweep {:016x}", version(), std::hash<std::string>()(text));
}

Journal::Record journal_record(std::size_t index, const Value& row, bool with_json) {
  Value::List scalars = report::summary_cells(row);
  std::string warnings;
  if (const Value* list = row.find("warnings")) {
    for (const Value& warning : list->items()) warnings += warning.as_text() + '\n';
  }
  scalars.push_back(Value::text(std::move(warnings)));
  return {index, with_json ? report::to_json(row) : "", scalars};
}

report::SweepReport write_sweep(const study::Sweep& sweep, const Journal& journal,
                                const Library& library, const SweepFiles& files) {
  const study::Topic topic = study::topic_of(sweep, library);
  const std::string image =
      files.hdf5.empty() ? "" : sweep_image(sweep, topic, journal, library, files);
  std::optional<AtomicFile> csv;
  if (!files.csv.empty()) {
    Value::List names;
    for (const study::Sweep::Axis& axis : sweep.axes()) names.push_back(Value::text(axis.key));
    for (const std::string& name : report::summary_columns()) names.push_back(Value::text(name));
    csv.emplace(files.csv).write(report::csv_line(names));
  }
  report::SweepReport table(sweep, report::counted(topic.takes_tokens));
  for (std::size_t index = 0; index < sweep.size(); ++index) {
    const Value point = sweep.point(index);
    Value::List cells = journal.scalars(index);
    const std::string warnings = cells.back().as_text();
    cells.pop_back();
    table.add(point, cells, warnings);
    if (!csv) continue;
    Value::List line;
    for (const auto& [key, value] : point.entries()) line.push_back(value);
    line.insert(line.end(), cells.begin(), cells.end());
    csv->write(report::csv_line(line));
  }
  if (csv) csv->flush();
  if (!files.hdf5.empty()) write_file(files.hdf5, image);
  if (csv) csv->commit();
  return table;
}

}  // namespace shardsim::store
