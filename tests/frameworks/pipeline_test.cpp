// The laws of pipelines: p stages, v chunks on each, m micro-batches.
#include <algorithm>

#include "sim/job/schedule.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

/// Layers so large that the embedding, the head and the sends hardly count.
Value pipeline(int p, int v, int m, const char* schedule) {
  return input::parse_yaml(fmt::format(R"(
model: {{model_type: llama, hidden_size: 8192, intermediate_size: 32768, num_hidden_layers: 16,
        num_attention_heads: 64, vocab_size: 128}}
cluster: {{machine: dgx-a100, world_size: {0}}}
workload: {{seq_len: 4096, grad_accum: {2}, kernels: fused, optimizer: sgd}}
strategy: {{framework: megatron, pp: {0}, virtual_stages: {1}, pipeline_schedule: {3}}}
)",
                                       p, v, m, schedule),
                           "test");
}

int most_in_flight(const std::vector<job::Task>& tasks) {
  int open = 0, most = 0;
  for (const job::Task& task : tasks) most = std::max(most, open += task.backward ? -1 : 1);
  return most;
}

TEST_CASE("a schedule holds its warm-up and one more") {
  const int p = GENERATE(2, 4, 7);
  const int m = p * GENERATE(3, 5);
  for (int rank = 0; rank < p; ++rank) {
    CHECK(most_in_flight(training_schedule(Schedule::gpipe, job::PipelineShape{p, 1, m}, rank)) ==
          m);
    CHECK(most_in_flight(training_schedule(Schedule::one_f_one_b, job::PipelineShape{p, 1, m},
                                           rank)) == p - rank);
  }
  // The first stage's share grows by 1 + (p - 1) / (p v), in chunks of 1 / v.
  const int v = GENERATE(2, 3);
  CHECK(most_in_flight(training_schedule(Schedule::interleaved, job::PipelineShape{p, v, m}, 0)) ==
        p * v + p - 1);
}

TEST_CASE("the bubble is (p - 1) / m, and 1 / v of that when interleaved") {
  const auto [p, v, m, schedule] =
      GENERATE(table<int, int, int, const char*>({{4, 1, 8, "gpipe"},
                                                  {4, 1, 8, "1f1b"},
                                                  {8, 1, 4, "1f1b"},
                                                  {2, 1, 6, "1f1b"},
                                                  {4, 2, 8, "interleaved"},
                                                  {4, 4, 8, "interleaved"},
                                                  {2, 2, 4, "interleaved"}}));
  CAPTURE(p, v, m, schedule);
  const analysis::Summary job = summary(pipeline(p, v, m, schedule));
  const double useful = job.pipeline->stages[job.pipeline->limiting_stage].compute_s;
  CHECK(job.step_time_s / useful - 1 == Approx(ratio(p - 1, m * v)).epsilon(0.08));
}

TEST_CASE("the first stage holds p micro-batches under 1F1B and m under GPipe") {
  const auto held = [](int m, const char* schedule) {
    const analysis::Run job = run(pipeline(4, 1, m, schedule));
    const engine::MemorySample& peak = job.result.classes[0].phases[index(Phase::forward)].at_peak;
    return peak.by_category[index(Category::activations)];
  };
  const Bytes one = held(2, "gpipe") - held(1, "gpipe");
  const auto micro_batches = [&](Bytes bytes) { return 1 + ratio(bytes - held(1, "gpipe"), one); };
  CHECK(micro_batches(held(12, "1f1b")) == Approx(4).epsilon(0.01));
  CHECK(micro_batches(held(3, "1f1b")) == Approx(3).epsilon(0.01));
  CHECK(micro_batches(held(12, "gpipe")) == Approx(12).epsilon(0.01));
}

TEST_CASE("a boundary carries one activation each way, and tied embeddings are summed once") {
  const analysis::Run job = run(pipeline(4, 1, 8, "1f1b"), {{"model.tie_word_embeddings", "true"}});
  const Bytes activation = Bytes{4096} * 8192 * 2;
  const Bytes embedding = Bytes{128} * 8192 * 4;
  CHECK(moved(job, TransferKind::send, 0) == 8 * activation + embedding);
  CHECK(moved(job, TransferKind::send, 1) == 2 * 8 * activation);
  CHECK(moved(job, TransferKind::send, 3) == 8 * activation + embedding);
}

TEST_CASE("tensor parallelism costs more across nodes than within one") {
  const Value job =
      with(pipeline(1, 1, 1, "1f1b"), {{"cluster.world_size", "8"}, {"strategy.tp", "8"}});
  const double within = summary(job).time.communication();
  CHECK(summary(job, {{"cluster.gpus_per_node", "2"}}).time.communication() > 2 * within);
}

}  // namespace
}  // namespace shardsim::test
