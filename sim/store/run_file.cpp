#include "sim/store/run_file.hpp"

#include <limits>

#include "sim/analysis/failure.hpp"
#include "sim/analysis/step.hpp"
#include "sim/analysis/timeline.hpp"
#include "sim/cost/bind.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/report/job_words.hpp"
#include "sim/report/prose.hpp"
#include "sim/report/yaml.hpp"

namespace shardsim::store {
namespace {

using analysis::Run;
using engine::ClassResult;

/// Writes one dataset for each field of a list of records.
template <typename Record>
class Fields {
 public:
  Fields(Hdf5File& file, std::string group, const std::vector<Record>& records)
      : file_(file), group_(std::move(group)), records_(records) {}

  template <typename Field>
  void add(const std::string& name, Field field) {
    std::vector<decltype(field(records_.front()))> values;
    values.reserve(records_.size());
    for (const Record& record : records_) values.push_back(field(record));
    file_.dataset(group_ + "/" + name, values);
  }

 private:
  Hdf5File& file_;
  std::string group_;
  const std::vector<Record>& records_;
};

std::string scenario_text(const Run& run) {
  return report::scenario_yaml(shown_document(run.setup.scenario), true);
}

void write_ranks(Hdf5File& file, const std::string& group, const Run& run) {
  const auto& classes = run.result.classes;
  const std::vector<std::size_t> sections = analysis::reported_sections(run);
  const double step = analysis::step_seconds(run.result, sections);
  std::vector<double> own_step;
  own_step.reserve(classes.size());
  for (const ClassResult& ranks : classes) {
    own_step.push_back(step - analysis::step_time(run.result, ranks, sections).waiting);
  }

  Fields ranks(file, group, run.result.class_of_rank);
  ranks.add("peak_allocated_bytes", [&](auto k) { return classes[k].peak_allocated; });
  ranks.add("peak_reserved_bytes", [&](auto k) { return classes[k].peak_reserved; });
  ranks.add("peak_device_bytes", [&](auto k) { return classes[k].peak_device; });
  ranks.add("capacity_bytes", [&](auto k) { return classes[k].capacity; });
  ranks.add("step_time_s", [&](auto k) { return own_step[k]; });
  ranks.add("class", [](auto k) { return static_cast<std::int32_t>(k); });
  const auto costs = cost::bind(run.setup.cluster);
  ranks.add("node", [&, rank = 0](auto) mutable { return costs->place(rank++).node; });
}

void write_nodes(Hdf5File& file, const std::string& group, const engine::Result& result) {
  const auto limit = [](std::optional<Bytes> capacity) {
    return capacity ? static_cast<double>(*capacity) : std::numeric_limits<double>::infinity();
  };
  Fields nodes(file, group, result.nodes);
  nodes.add("host_peak_bytes", [](auto& node) { return node.host_peak; });
  nodes.add("host_capacity_bytes", [&](auto& node) { return limit(node.host_capacity); });
  nodes.add("nvme_peak_bytes", [](auto& node) { return node.nvme_peak; });
  nodes.add("nvme_capacity_bytes", [&](auto& node) { return limit(node.nvme_capacity); });
}

void write_class(Hdf5File& file, const std::string& group, const ClassResult& ranks,
                 analysis::SpanNames& names, bool by_model) {
  using Text = std::string_view;
  file.attribute(group, "first_rank", Value::integer(ranks.first_rank));
  file.attribute(group, "ranks", Value::integer(ranks.ranks));
  file.attribute(group, "context_bytes", Value::integer(ranks.context));
  file.attribute(group, "communicator_bytes", Value::integer(ranks.communicators));

  Fields timeline(file, group + "/timeline", ranks.timeline);
  timeline.add("start_s", [](auto& span) { return to_seconds(span.start); });
  timeline.add("duration_s", [](auto& span) { return to_seconds(span.duration); });
  timeline.add("stream", [](auto& span) { return Text(name_of(span.instruction.stream)); });
  timeline.add("kind", [&](auto& span) { return Text(names.kind(span)); });
  timeline.add("name", [&](auto& span) { return names.name(span); });
  timeline.add("step", [&](auto& span) { return names.step(span.section); });

  Fields phases(file, group + "/phases", ranks.phase_spans);
  phases.add("name", [](auto& span) { return Text(name_of(span.phase)); });
  phases.add("start_s", [](auto& span) { return to_seconds(span.start); });
  phases.add("end_s", [](auto& span) { return to_seconds(span.end); });

  Fields memory(file, group + "/memory", ranks.memory);
  memory.add("time_s", [](auto& sample) { return to_seconds(sample.time); });
  memory.add("allocated_bytes", [](auto& sample) { return sample.allocated; });
  memory.add("reserved_bytes", [](auto& sample) { return sample.reserved; });
  for (std::size_t category = 0; category < category_count; ++category) {
    memory.add(fmt::format("{}_bytes", name_of(static_cast<Category>(category))),
               [category](auto& sample) { return sample.by_category[category]; });
  }
  for (std::size_t owner = 0; owner < owner_count && by_model; ++owner) {
    memory.add(fmt::format("{}_bytes", name_of(static_cast<Owner>(owner))),
               [owner](auto& sample) { return sample.by_owner[owner]; });
  }
}

}  // namespace

void write_run(Hdf5File& file, const Run& run, const analysis::Summary& summary,
               const std::string& group) {
  analysis::SpanNames names(run);
  const std::string root = group.empty() ? "/" : group;
  if (!group.empty()) file.attribute(root, "scenario", Value::text(scenario_text(run)));
  file.attribute(root, "summary", to_value(summary));
  file.attribute(root, "model", Value::text(run.setup.scenario.model.name));
  file.attribute(root, "job",
                 Value::text(report::job_words(scenario_document(run.setup.scenario))));
  file.attribute(root, "cluster", Value::text(run.setup.cluster.describe()));
  file.attribute(root, "counts",
                 Value::text(report::counted(run.setup.model.facts().takes_tokens)));
  file.attribute(root, "reported_step",
                 Value::integer(names.step(analysis::reported_sections(run).back())));
  write_ranks(file, group + "/ranks", run);
  write_nodes(file, group + "/nodes", run.result);
  for (std::size_t k = 0; k < run.result.classes.size(); ++k) {
    write_class(file, fmt::format("{}/classes/{}", group, k), run.result.classes[k], names,
                analysis::has_several_models(run));
  }
}

std::string run_image(const Run& run, const analysis::Summary& summary) {
  Hdf5File file(scenario_text(run));
  write_run(file, run, summary);
  return file.image();
}

}  // namespace shardsim::store
