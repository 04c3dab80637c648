#include "sim/store/plan_files.hpp"

#include "sim/report/job_words.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/table.hpp"
#include "sim/report/yaml.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/store/atomic_file.hpp"
#include "sim/store/hdf5.hpp"

namespace shardsim::store {
namespace {

using study::Choice;
using study::Plan;

std::vector<Column> columns_of(const Plan& plan) {
  std::vector<Column> columns;
  for (const char* name :
       {"machine", "settings", "set", "hours", "hours_low", "hours_high", "cost", "cost_low",
        "cost_high", "currency", "extrapolated", "frontier", "smallest", "in_limits", "chosen"}) {
    columns.push_back({name});
  }
  const std::size_t own = columns.size();
  for (const std::string& name : report::summary_columns()) columns.push_back({name});
  const std::size_t more = columns.size();
  for (const char* name :
       {"global_batch", "goodput", "checkpoint_interval_s", "deadline_probability"})
    columns.push_back({name});
  // A blank choice gives the columns of an empty plan their types.
  const bool is_empty = plan.choices.empty();
  const Value rows = is_empty ? to_value(Plan{.choices = {Choice{}}}) : to_value(plan);
  for (const Value& row : rows.items()) {
    const Value::List cells = report::summary_cells(row);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const Value& cell = i < own || i >= more ? row.at(columns[i].name) : cells[i - own];
      columns[i].kind_if_empty = cell.kind();
      if (!is_empty) columns[i].cells.push_back(cell);
    }
  }
  return columns;
}

std::string csv_of(const std::vector<Column>& columns) {
  Value::List cells;
  for (const Column& column : columns) cells.push_back(Value::text(column.name));
  std::string text = report::csv_line(cells);
  for (std::size_t row = 0; row < columns.front().cells.size(); ++row) {
    for (std::size_t i = 0; i < columns.size(); ++i) cells[i] = columns[i].cells[row];
    text += report::csv_line(cells);
  }
  return text;
}

std::string image_of(const Plan& plan, const std::vector<Column>& columns) {
  Hdf5File file(
      report::scenario_yaml(plan.chosen ? plan.choices[*plan.chosen].scenario : plan.scenario));
  write_table(file, "/plan", columns);
  const study::PlanRequest& request = plan.request;
  file.attribute("/plan", "document", plan.scenario.without("sweep"));
  if (!plan.choices.empty()) {
    const Value job =
        plan.choices.front().scenario.with(keys::global_batch, Value::integer(plan.global_batch));
    file.attribute("/plan", "job",
                   Value::text(report::job_words(job, {"strategy", std::string(keys::micro_batch),
                                                       std::string(keys::checkpointing)})));
  }
  file.attribute("/plan", "model", Value::text(plan.model));
  file.attribute("/plan", "counts", Value::text(report::counted(plan.takes_tokens)));
  file.attribute("/plan", "example_prices", Value::integer(plan.example_prices ? 1 : 0));
  file.attribute("/plan", "currency", Value::text(plan.currency));
  file.attribute("/plan", "tokens", Value::real(request.tokens));
  if (request.deadline_hours) {
    file.attribute("/plan", "deadline_hours", Value::real(*request.deadline_hours));
  }
  if (request.budget) file.attribute("/plan", "budget", Value::real(*request.budget));
  return file.image();
}

}  // namespace

void save_plan(const Plan& plan, const std::string& hdf5, const std::string& csv) {
  const std::vector<Column> columns = columns_of(plan);
  if (!hdf5.empty()) write_file(hdf5, image_of(plan, columns));
  if (!csv.empty()) write_file(csv, csv_of(columns));
}

}  // namespace shardsim::store
