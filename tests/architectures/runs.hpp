#pragma once

#include <string>
#include <vector>

#include "sim/analysis/summary.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/library.hpp"
#include "sim/input/yaml.hpp"
#include "sim/study/evaluate.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace shardsim::test {

inline analysis::Summary summary_of(const Value& scenario) {
  return analysis::summarize(study::evaluate(scenario, input::standard_library()));
}

/// A job on one GPU.
inline Value job(const Value& model, const std::string& workload = "{}") {
  return input::parse_yaml(
             "{cluster: {gpu: H100-SXM-80GB, gpus_per_node: 1}, workload: " + workload + "}")
      .with("model", model);
}

inline analysis::Summary summary_of(const std::string& model, const std::string& workload = "{}") {
  return summary_of(job(input::parse_yaml(model), workload));
}

inline std::string warnings_of(const analysis::Summary& summary) {
  return joined({summary.warnings.begin(), summary.warnings.end()});
}

inline std::vector<Value> read_cases(const std::string& name) {
  const std::string text = input::read_text(source_path("scenarios/cases/" + name));
  std::vector<Value> cases;
  for (const std::string_view line : split(trimmed(text), '\n'))
    cases.push_back(input::parse_yaml(line, name));
  return cases;
}

}  // namespace shardsim::test
