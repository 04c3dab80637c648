#include <random>

#include "sim/analysis/summary.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/yaml.hpp"
#include "sim/study/evaluate.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_scenario.hpp"

using namespace shardsim;

namespace {

/// A small value that `schema` allows, or null where it describes free text or a mapping.
Value draw(const Value& schema, std::mt19937_64& random) {
  const auto any = [&random](const Value& list) {
    return list.items()[random() % list.items().size()];
  };
  if (const Value* alternatives = schema.find("anyOf")) return draw(any(*alternatives), random);
  if (const Value* names = schema.find("enum")) return any(*names);
  if (const Value* least = schema.find("minimum")) {
    const double low = least->as_real(0, 1e19), high = schema.at("maximum").as_real(0, 1e19);
    return Value::real(std::min(high, low + static_cast<double>(random() % 4)));
  }
  return schema.at("type") == Value::text("boolean") ? Value::boolean(random() % 2 == 0) : Value();
}

/// Sets keys from anywhere in the table, without regard to what goes together.
Value disturbed(Value document, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::vector<KeyDescription>& keys = key_descriptions();
  for (int i = 0; i < 6; ++i) {
    const KeyDescription& key = keys[random() % keys.size()];
    const Value value = draw(key.schema, random);
    if (!value.is_null()) document = with_setting(document, key.name, value);
  }
  return document;
}

Value random_document(std::uint64_t seed) {
  return input::parse_yaml(test::RandomScenario(seed, seed % 3 == 0).yaml());
}

}  // namespace

TEST_CASE("any scenario that the table allows is simulated or cleanly refused") {
  constexpr int scenarios = 400;
  int simulated = 0;
  for (std::uint64_t seed = 0; seed < scenarios; ++seed) {
    const Value document = disturbed(random_document(seed), seed);
    INFO("seed " << seed << ": " << document.to_string());
    try {
      const analysis::Summary summary =
          analysis::summarize(study::evaluate(document, input::standard_library()));
      CHECK(summary.step_time_s > 0);
      ++simulated;
    } catch (const InputError& refusal) {
      CHECK_THAT(refusal.what(), mentions(": "));  // It names a place or a key.
    } catch (const std::exception& crash) {
      FAIL_CHECK(crash.what());
    }
  }
  CHECK(simulated > scenarios / 3);
}

TEST_CASE("the scenario that show prints gives the same result") {
  const Library& library = input::standard_library();
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const analysis::Run run = study::evaluate(random_document(seed), library);
    const Value shown = input::parse_yaml(scenario_document(run.setup.scenario).to_string());
    INFO("seed " << seed << ": " << shown.to_string());
    const Value first = analysis::to_value(analysis::summarize(run));
    const Value second = analysis::to_value(analysis::summarize(study::evaluate(shown, library)));
    CHECK(second.without("warnings").to_string() == first.without("warnings").to_string());
    const Value::List& known = first.at("warnings").items();
    for (const Value& warning : second.at("warnings").items()) {
      INFO(warning.as_text());
      CHECK(std::count(known.begin(), known.end(), warning) > 0);
    }
  }
}
