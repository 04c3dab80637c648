#include "sim/input/yaml.hpp"

#include "sim/input/file.hpp"
#include "sim/input/library.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

using namespace shardsim;
using input::parse_yaml;

namespace {

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto low = static_cast<char>(unit), high = static_cast<char>(unit >> 8);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace

TEST_CASE("files as people save them read like clean ones") {
  const std::string clean = "{\"a\":{\"b\":\"caf\u00e9\"},\"n\":1}";
  const std::vector<std::string> saved{
      "a:\n  b: caf\u00e9\nn: 1",
      "\ufeffa:\r\n  b: caf\u00e9\r\nn: 1\r\n",
      "a:\r  b: caf\u00e9\rn: 1\r",
      "a:\n  b: caf\xe9\nn: 1\n",
      "a:\n\tb: caf\u00e9\t\nn:\t1\n",
      "a:\n\u00a0\u00a0b: caf\u00e9\nn: 1\n",
      "\x1b[1;32ma\x1b[0m:\n  b: caf\u00e9\nn: 1\n",
      "---\na: {b: caf\u00e9}\nn: 1\n---\n",
      "{\n\t\"a\": {\"b\": \"caf\\u00e9\"}, // note\n\t\"n\": 1\n}",
      "{\"a\": {\"b\": \"caf\u00e9\",}, \"n\": 1,}",
      utf16(u"\ufeffa:\r\n  b: caf\u00e9\r\nn: 1\r\n", false),
      utf16(u"\ufeffa:\n  b: caf\u00e9\nn: 1\n", true),
      utf16(u"a:\n  b: caf\u00e9\nn: 1\n", false)};
  for (const std::string& text : saved) CHECK(parse_yaml(text).to_string() == clean);
  CHECK(parse_yaml(utf16(u"\ufeffa: \U0001F600", false)) == parse_yaml(R"({"a": "\ud83d\ude00"})"));
}

TEST_CASE("plain scalars have YAML 1.2's types") {
  CHECK(parse_yaml("[no, True, '1', 5e8, 010, ~, 1f1b, .nan, !!str 2]").to_string() ==
        R"(["no",true,"1",500000000,10,null,"1f1b",".nan","2"])");
}

TEST_CASE("values know their line and key") {
  const Value yaml = parse_yaml("# note\n\na:\n  b:\n    - 1\n    - 2\n", "job.yaml");
  CHECK(yaml.at("a").at("b").where().describe() == "job.yaml:4: a.b");
  CHECK(yaml.at("a").at("b").items()[1].where().describe() == "job.yaml:6: a.b[1]");
  const Value json = parse_yaml("{\n\"a\": 1,\n\"b\": [\n2\n]\n}", "job.json");
  CHECK(json.at("a").where().describe() == "job.json:2: a");
  CHECK(json.at("b").items()[0].where().describe() == "job.json:4: b[0]");
}

TEST_CASE("a mapping's own keys beat merged ones, and earlier merges beat later") {
  const Value document =
      parse_yaml("x: &x {a: 1, b: 1}\ny: &y {b: 2, c: 2}\nz: {<<: [*x, *y], a: 3}");
  CHECK(document.at("z") == parse_yaml("{a: 3, b: 1, c: 2}"));
}

TEST_CASE("broken documents are refused with their line") {
  CHECK_THROWS_WITH(parse_yaml("a: 1\nb: 2\na: 3"), mentions("text:3: a: duplicate key"));
  CHECK_THROWS_WITH(parse_yaml("{\"a\": 1,\n\"a\": 2}", "c.json"),
                    mentions("c.json:2: a: duplicate key"));
  CHECK_THROWS_WITH(parse_yaml("{\"a\": 1\n\"b\": 2}", "c.json"),
                    mentions("c.json:2: not valid JSON"));
  CHECK_THROWS_WITH(parse_yaml("a: [1, 2\nb: 3"), mentions("not valid YAML"));
  CHECK_THROWS_WITH(parse_yaml("a:\n  b: 1\n\tc: 2"),
                    mentions("text:3: this line is indented with a tab"));
  CHECK_THROWS_WITH(parse_yaml("a: 1\n---\nb: 2"), mentions("one document"));
  CHECK_THROWS_WITH(parse_yaml("a: &a [*a]"), mentions("cycle"));
  CHECK_THROWS_WITH(parse_yaml(std::string("\x89HDF\0\0", 6)), mentions("binary"));
}

TEST_CASE("limits stop deep, long and expanding documents") {
  CHECK(parse_yaml(repeated("[", 64) + repeated("]", 64)).is_list());
  CHECK_THROWS_WITH(parse_yaml(repeated("[", 65) + repeated("]", 65)), mentions("64 levels"));
  CHECK_THROWS_WITH(parse_yaml("a: " + repeated("[", 100'000)), mentions("64 levels"));
  CHECK_THROWS_WITH(parse_yaml(repeated("- ", 1000)), mentions("64 levels"));
  CHECK_THROWS_WITH(parse_yaml("a: " + std::string(MiB, 'x')), mentions("limit of 1 MiB"));

  std::string wide = "k0: &k0 [1]\n", deep = wide;
  for (int i = 1; i < 70; ++i) {
    wide += fmt::format("k{0}: &k{0} [*k{1}, *k{1}]\n", i, i - 1);
    deep += fmt::format("k{0}: &k{0} [*k{1}]\n", i, i - 1);
  }
  CHECK_THROWS_WITH(parse_yaml(wide), mentions("200000 values"));
  CHECK_THROWS_WITH(parse_yaml(deep), mentions("64 levels"));
}

TEST_CASE("every preset parses, and is found in any letter case") {
  const Library& library = input::standard_library();
  for (const PresetKind kind :
       {PresetKind::model, PresetKind::topology, PresetKind::gpu, PresetKind::constants}) {
    REQUIRE_FALSE(library.names(kind).empty());
    for (const std::string& name : library.names(kind)) {
      CHECK(preset_name(*library.preset(kind, name)) == name);
    }
  }
  CHECK(library.resolve(PresetKind::model, Value::text("LLaMA-2-7B")).at("hidden_size") ==
        Value::integer(4096));
  CHECK_THROWS_WITH(library.resolve(PresetKind::topology, Value::text("dgx-h10")),
                    mentions("did you mean 'dgx-h100'"));
}

TEST_CASE("a path starts from the file that names it, and a model may be a folder") {
  const test::ScratchFolder folder;
  folder.write("models/mine/config.json", R"({"model_type": "gpt2"})");
  const Value job = input::read_yaml(folder.write("jobs/job.yaml", "a: ../models/mine\nb: mine"));
  const input::StandardLibrary library;
  CHECK(library.resolve(PresetKind::model, job.at("a")).at("model_type").as_text() == "gpt2");
  CHECK_THROWS_WITH(library.resolve(PresetKind::topology, job.at("b")),
                    mentions("job.yaml:2: b: unknown machine"));
}
