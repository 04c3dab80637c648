// Laws that hold for every scenario: its program is sound, and folding changes nothing.
#include "sim/program/verify.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_scenario.hpp"

namespace shardsim::test {
namespace {

void check_folding(const analysis::Run& folded, const analysis::Run& plain) {
  const engine::Result &a = folded.result, &b = plain.result;
  REQUIRE(b.classes.size() == b.class_of_rank.size());
  for (std::size_t rank = 0; rank < b.class_of_rank.size(); ++rank) {
    const engine::ClassResult& x = a.classes[a.class_of_rank[rank]];
    const engine::ClassResult& y = b.classes[b.class_of_rank[rank]];
    INFO("rank " << rank);
    REQUIRE((x.sections == y.sections));
    REQUIRE((x.phases == y.phases));
    REQUIRE(x.peak_device == y.peak_device);
  }
  CHECK((a.nodes == b.nodes));
  const auto json = [](const analysis::Run& run) {
    return to_value(analysis::summarize(run)).without("stats").to_string();
  };
  CHECK(json(folded) == json(plain));
}

bool has_retries(const engine::Result& result) {
  return std::ranges::any_of(result.classes, [](const engine::ClassResult& ranks) {
    return std::ranges::any_of(ranks.sections, [](const auto& part) { return part.retries > 0; });
  });
}

void check_laws(const std::string& yaml) {
  INFO(yaml);
  const Value document = input::parse_yaml(yaml, "random");
  const analysis::Run folded = run(document);
  CHECK(program::verify(folded.job.program) == std::vector<std::string>{});
  check_folding(folded, run(document, {}, {.fold = false}));
}

TEST_CASE("every framework, offload and phase verifies and folds exactly") {
  check_laws(RandomScenario(GENERATE(range(0, 300))).yaml());
}

TEST_CASE("every parallel layout verifies and folds exactly") {
  check_laws(RandomScenario(GENERATE(range(1000, 1100)), true).yaml());
}

TEST_CASE("every objective and kind of length verifies and folds exactly") {
  const int seed = GENERATE(range(0, 160));
  check_laws(RandomScenario(4000 + seed, seed % 8 == 7).with_objective());
}

TEST_CASE("two kinds of node, a slow link and a thin spine fold exactly") {
  const int seed = GENERATE(range(3000, 3040));
  const std::string yaml = RandomScenario(seed, seed % 2 == 0).yaml();
  INFO(yaml);
  const char* host = "cpu_cores: 32, memory_bandwidth: 200 GB/s, nic_gbps: 100";
  const Value document =
      with(input::parse_yaml(yaml, "random"),
           {{"cluster.machine", fmt::format(R"(
node_types:
  - {{count: 3, gpu: A100-SXM-80GB, nvlink: switch, sockets: [{{count: 2, gpus: 2, nics: 1}}], {0}}}
  - {{count: 5, gpu: L40S-48GB, sockets: [{{gpus: 4, nics: 1}}], {0}}}
network: {{nodes_per_leaf: 2, oversubscription: 4}}
degraded: [{{node: 0, link: {1}, factor: 0.3}}]
)",
                                            host, seed % 3 == 0 ? "gpu, index: 0" : "nic")}});
  check_folding(run(document), run(document, {}, {.fold = false}));
}

TEST_CASE("a job near its capacity retries or fails alike on every rank, and never deadlocks") {
  int retried = 0, failed = 0;
  for (int seed = 2000; seed < 2060; ++seed) {
    const std::string yaml = RandomScenario(seed, seed % 2 == 0).yaml();
    INFO(yaml);
    const Value document = input::parse_yaml(yaml, "random");
    const analysis::Summary roomy = summary(document);
    const double share = ratio(roomy.peaks.reserved, roomy.capacity) * (0.80 + 0.01 * (seed % 20));
    const Value tight = with(document, {{"allocator.per_process_memory_fraction",
                                         fmt::format("{}", std::max(share, 0.001))}});
    const analysis::Run folded = run(tight);
    check_folding(folded, run(tight, {}, {.fold = false}));
    failed += folded.result.failure ? 1 : 0;
    retried += has_retries(folded.result) ? 1 : 0;
  }
  CHECK(retried >= 5);
  CHECK(failed >= 5);
}

}  // namespace
}  // namespace shardsim::test
