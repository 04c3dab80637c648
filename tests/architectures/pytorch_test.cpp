// The figures that tools/reference measured on real PyTorch code.
#include <algorithm>
#include <cmath>

#include "sim/scenario/keys.hpp"
#include "tests/architectures/runs.hpp"

namespace shardsim::test {
namespace {

double error(Count predicted, const Value& measured) {
  const Count expected = measured.as_count(0, Count{1} << 62);
  return std::abs(static_cast<double>(predicted - expected)) /
         static_cast<double>(std::max<Count>(expected, 1));
}

analysis::Summary simulated(const Value& reference) {
  Value job = reference.at("scenario");
  for (const auto& version : keys::versions) {
    if (const Value* measured_with = reference.find_path(version))
      job = job.with(version, *measured_with);
  }
  return summary_of(job);
}

}  // namespace

TEST_CASE("parameters, FLOPs and tensor memory are PyTorch's") {
  const std::string file = GENERATE("pytorch.jsonl", "pytorch-extra.jsonl");
  std::vector<double> peak_errors;
  for (const Value& reference : read_cases(file)) {
    INFO(reference.at("id").as_text());
    const Value& measured = reference.at("measured");
    const analysis::Summary summary = simulated(reference);
    CHECK(error(summary.parameters, measured.at("parameters")) == 0);
    CHECK(error(summary.trainable_parameters, measured.at("trainable_parameters")) == 0);
    if (const Value* flops = measured.find("flops_per_step"))
      CHECK(error(summary.flops_per_step, *flops) <= 0.001);
    if (const Value* saved = measured.find("activation_bytes"))
      CHECK(error(summary.activation_bytes, *saved) <= 0.02);
    if (const Value* peak = measured.find("peak_tensor_bytes")) {
      peak_errors.push_back(error(summary.peak_tensor_bytes, *peak));
      CHECK(peak_errors.back() <= 0.01);
    }
  }
  REQUIRE(peak_errors.size() >= 90);
  std::ranges::sort(peak_errors);
  CHECK(peak_errors[peak_errors.size() / 2] < 0.005);
}

TEST_CASE("the recent architectures are as near to PyTorch as docs/model.md says") {
  std::vector<double> peak_errors;
  for (const Value& reference : read_cases("pytorch-recent.jsonl")) {
    INFO(reference.at("id").as_text());
    const Value& measured = reference.at("measured");
    const analysis::Summary summary = simulated(reference);
    CHECK(error(summary.parameters, measured.at("parameters")) == 0);
    CHECK(error(summary.trainable_parameters, measured.at("trainable_parameters")) == 0);
    CHECK(error(summary.flops_per_step, measured.at("flops_per_step")) <= 0.001);
    if (const Value* saved = measured.find("activation_bytes"))
      CHECK(error(summary.activation_bytes, *saved) <= 0.02);
    peak_errors.push_back(error(summary.peak_tensor_bytes, measured.at("peak_tensor_bytes")));
  }
  REQUIRE(peak_errors.size() == 111);
  CHECK(std::ranges::count_if(peak_errors, [](double off) { return off > 0.01; }) <= 3);
  CHECK(std::ranges::count_if(peak_errors, [](double off) { return off > 0.03; }) <= 1);
  CHECK(std::ranges::max(peak_errors) <= 0.135);
}

}  // namespace shardsim::test
