// Samples of different lengths: memory at the longest, and time at the mean.
#include "sim/job/lengths.hpp"

#include <random>

#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

Value with_lengths(const std::string& lengths) {
  return with(input::parse_yaml("{model: qwen2.5-0.5b, cluster: {machine: dgx-h100, world_size: 1},"
                                " workload: {micro_batch: 4, padding: false}}"),
              {{"workload.seq_len", lengths}});
}

}  // namespace

TEST_CASE("memory is that of the longest batch, whatever the seed") {
  const Bytes longest = summary(with_lengths("4096")).peak_tensor_bytes;
  const std::string form = GENERATE("min: 16", "median: 200", "lengths: [100, 300, 9000]");
  const int seed = GENERATE(1, 4, 12);
  CHECK(summary(with_lengths(fmt::format("{{{}, max: 4096, seed: {}}}", form, seed)))
            .peak_tensor_bytes == longest);
}

TEST_CASE("the slowest rank's length is what drawing every sample gives") {
  const auto [strategy, accumulated] =
      GENERATE(table<std::string, int>({{"fsdp2", 4}, {"ddp", 1}, {"ddp", 8}}));
  constexpr int ranks = 8, samples = 4, steps = 2000;
  const Scenario job = run(with_lengths("{median: 300, sigma: 0.8, max: 2048}"),
                           {{"strategy", strategy},
                            {"cluster.world_size", "8"},
                            {"workload.grad_accum", std::to_string(accumulated)}})
                           .setup.scenario;
  std::mt19937 random(1);
  std::lognormal_distribution<double> length(std::log(300), 0.8);
  double total = 0;
  for (int step = 0; step < steps; ++step) {
    std::array<double, ranks> clocks{};
    for (int batch = 0; batch < accumulated; ++batch) {
      for (double& clock : clocks) {
        double padded = 0;
        for (int i = 0; i < samples; ++i)
          padded = std::max(padded, std::min(length(random), 2048.0));
        clock += padded;
      }
      if (strategy == "fsdp2") clocks.fill(std::ranges::max(clocks));
    }
    total += std::ranges::max(clocks) / accumulated;
  }
  CHECK(job::step_lengths(job, ranks, 1).front() == Approx(total / steps).epsilon(0.05));
}

TEST_CASE("a small dataset never reaches a distant cap") {
  const Value job = with_lengths("{median: 100, max: 32768}");
  // Nine times in ten, the longest of 1,000 is within 3.71 deviations.
  CHECK(job::longest_length(
            run(job, {{"workload.dataset_samples", "1000"}}).setup.scenario.workload) ==
        Approx(100 * std::exp(3.71)).epsilon(0.01));
}

TEST_CASE("a run takes its samples' tokens at the step's rate, and packing spares the padding") {
  const Value job = with(with_lengths("{lengths: [500, 1500, 4000]}"),
                         {{"workload.dataset_samples", "400000"}, {"workload.epochs", "2"}});
  const analysis::Summary padded = summary(job),
                          packed = summary(job, {{"workload.packing", "true"}});
  for (const analysis::Summary* one : {&padded, &packed})
    CHECK(one->run_time_s.value() * one->tokens_per_s_per_gpu ==
          Approx(2 * 400000 * 2000.0).epsilon(0.002));
  CHECK(packed.tokens_per_step == 4 * 4000);
  CHECK(*packed.run_time_s < 0.7 * *padded.run_time_s);
}

}  // namespace shardsim::test
