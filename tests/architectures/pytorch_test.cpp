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

}  // namespace

TEST_CASE("parameters, FLOPs and tensor memory are PyTorch's") {
  const std::string file = GENERATE("pytorch.jsonl", "pytorch-extra.jsonl");
  std::vector<double> peak_errors;
  for (const Value& reference : read_cases(file)) {
    INFO(reference.at("id").as_text());
    const Value& measured = reference.at("measured");
    Value job = reference.at("scenario");
    for (const auto& version : keys::versions) {
      if (const Value* measured_with = reference.find_path(version))
        job = job.with(version, *measured_with);
    }
    const analysis::Summary summary = summary_of(job);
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

}  // namespace shardsim::test
