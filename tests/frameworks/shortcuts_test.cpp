// The engine's fast paths against their plain twins, on the programs that the frameworks write.
#include "sim/cost/bind.hpp"
#include "sim/engine/engine.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_scenario.hpp"

namespace shardsim::test {
namespace {

TEST_CASE("the engine's shortcuts change no figure of a framework's job") {
  const int seed = GENERATE(range(3000, 3080));
  const std::string yaml = RandomScenario(seed, seed % 2 == 0).yaml();
  INFO(yaml);
  const analysis::Run fast = run(input::parse_yaml(yaml, "random"));
  const engine::Result plain =
      engine::run(fast.job.program, *cost::bind(fast.setup.cluster),
                  {.allocator = fast.setup.scenario.allocator, .shortcuts = false});
  REQUIRE(fast.result.class_of_rank == plain.class_of_rank);
  for (std::size_t number = 0; number < plain.classes.size(); ++number) {
    REQUIRE((fast.result.classes[number].sections == plain.classes[number].sections));
    REQUIRE((fast.result.classes[number].phases == plain.classes[number].phases));
  }
  CHECK((fast.result.nodes == plain.nodes));
  CHECK(fast.result.failure.has_value() == plain.failure.has_value());
}

TEST_CASE("too many ranks to simulate one by one are refused") {
  const Value job = input::parse_yaml("{model: mnist, cluster: {machine: dgx-a100, nodes: 1025}}");
  CHECK(run(job).result.class_of_rank.size() == 8200);
  CHECK_THROWS_WITH(run(job, {}, {.fold = false}), mentions("at most 8192 ranks"));
}

}  // namespace
}  // namespace shardsim::test
