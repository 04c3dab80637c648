#include "sim/base/value.hpp"

#include <limits>

#include "sim/base/text.hpp"
#include "tests/support/catch.hpp"

using namespace shardsim;

namespace {

Value text(const char* written) { return Value::text(written); }

}  // namespace

TEST_CASE("counts are read as people write them") {
  for (const char* written : {"4096", " 4096 ", "+4096", "4_096", "4096.0", "4.096e3", "04096"}) {
    CHECK(text(written).as_count(1, 5000) == 4096);
  }
  CHECK(Value::real(5e8).as_count(0, 1'000'000'000) == 500'000'000);
  constexpr Count most = std::numeric_limits<Count>::max();
  CHECK(text("9223372036854775807").as_count(0, most) == most);
  for (const char* written :
       {"-1", "1.5", "nan", ".inf", "1e400", "9223372036854775808", "4k", "4,096", ""}) {
    CHECK_THROWS_WITH(text(written).as_count(0, most), mentions("expected a whole number"));
  }
  CHECK_THROWS_AS(Value::boolean(true).as_count(0, 1), InputError);
  CHECK_THROWS_AS(Value::real(std::numeric_limits<double>::quiet_NaN()).as_real(0, 1), InputError);
}

TEST_CASE("sizes are decimal or binary as their unit says") {
  for (const char* written : {"80GB", "80 gb", "8e10", "80000 MB"}) {
    CHECK(text(written).as_bytes() == 80'000'000'000);
  }
  for (const char* written : {"80 GiB", "80gib", "80Gi", "0.078125 TiB"}) {
    CHECK(text(written).as_bytes() == 80 * GiB);
  }
  for (const char* written : {"80G", "-1 GB", "GB", "1e30 GB", "80 GB/s"}) {
    CHECK_THROWS_WITH(text(written).as_bytes(), mentions("512 GiB"));
  }
}

TEST_CASE("rates tell bits from bytes") {
  for (const char* written :
       {"50 GB/s", "50gb/s", "50 GBps", "400 Gb/s", "400 Gbit/s", "400Gbps", "400 gbps"}) {
    CHECK(text(written).as_rate() == 50 * GBps);
  }
  CHECK(text("1 GiB/s").as_rate() == GiB);
  CHECK_THROWS_AS(text("50 GB").as_rate(), InputError);
}

TEST_CASE("choices forgive letter case, dashes and YAML's booleans") {
  const std::vector<std::string_view> names{"none", "bf16-mixed"};
  CHECK(text("BF16_Mixed").as_choice(names) == 1);
  CHECK(text("no").as_choice(names) == 0);
  CHECK(Value::boolean(false).as_choice({"fp16", "no"}) == 1);
  CHECK_THROWS_WITH(text("bf16-mxied").as_choice(names), mentions("did you mean 'bf16-mixed'"));
  CHECK_THROWS_WITH(Value::boolean(true).as_choice(names), mentions("one of: none, bf16-mixed"));
}

TEST_CASE("an error gives the file, the line, the key and the value") {
  const Where place{std::make_shared<const std::string>("job.yaml"), 7, "workload.seq_len"};
  CHECK_THROWS_WITH(
      Value::text("long", place).as_count(1, 9),
      "job.yaml:7: workload.seq_len: found 'long'; expected a whole number from 1 to 9");
}

TEST_CASE("changing a value leaves the original as it was") {
  const Value first = Value().with("a.b", Value::integer(1)).with("c", text("x\n\""));
  const Value second = first.with("a.d", Value::real(0.5)).without("c").without("a.missing");
  CHECK(first.to_string() == R"({"a":{"b":1},"c":"x\n\""})");
  CHECK(second.to_string() == R"({"a":{"b":1,"d":0.5}})");
  CHECK(second.find_path("a.b.c") == nullptr);
  CHECK(second == Value().with("a.d", Value::real(0.5)).with("a.b", Value::real(1)));
  CHECK_FALSE(second == second.with("a.b", text("1")));
}

TEST_CASE("only close names are suggested") {
  const std::vector<std::string_view> names{"seq_len", "steps", "H100-SXM-80GB"};
  CHECK(nearest_name("seqlen", names) == "seq_len");
  CHECK(nearest_name("h100", names) == "H100-SXM-80GB");
  CHECK(nearest_name("banana", names).empty());
}
