#include "sim/input/scenario/software_keys.hpp"

#include <algorithm>
#include <regex>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/software/release.hpp"

namespace shardsim {
namespace {

Value text_or_null(const std::string& text) { return text.empty() ? Value() : Value::text(text); }

struct VersionText {
  static void read(const Value& value, std::string& version) {
    constexpr std::size_t longest = 100;
    version = trimmed(value.as_text());
    const bool is_plain = std::ranges::all_of(version, [](char c) { return c >= ' ' && c <= '~'; });
    if (is_plain && version.size() <= longest && parse_release(version)) return;
    throw InputError(value.where(),
                     "found {}; expected a version as `pip freeze` prints it, such as 2.7.1",
                     excerpt(version));
  }
  static Value show(const std::string& version) { return text_or_null(version); }
  static Value schema() {
    return Value::map({{"type", Value::list({Value::text("string"), Value::text("number")})},
                       {"title", Value::text("a version")}});
  }
};

/// A day after the month is accepted, and dropped.
struct Month {
  static void read(const Value& value, std::string& month) {
    static const std::regex form(R"((20\d\d)[-/.](0?[1-9]|1[012])([-/.]\d\d?)?)");
    const std::string text(trimmed(value.as_text()).substr(0, 20));
    std::smatch parts;
    if (!std::regex_match(text, parts, form)) {
      throw InputError(value.where(), "found {}; expected a year and a month, as in 2024-11",
                       excerpt(value.as_text()));
    }
    month = fmt::format("{}-{:0>2}", parts.str(1), parts.str(2));
  }
  static Value show(const std::string& month) { return text_or_null(month); }
  static Value schema() {
    return Value::map({{"type", Value::text("string")}, {"title", Value::text("YYYY-MM")}});
  }
};

struct TrainerName {
  static std::vector<std::string_view> names() {
    return {trainer_names.begin(), trainer_names.end()};
  }
  static void read(const Value& value, std::string& name) {
    name = trainer_names[value.as_choice(names())];
  }
  static Value show(const std::string& name) { return Value::text(name); }
  static Value schema() { return form::one_of(names()); }
};

}  // namespace

void visit_software(Software& software, KeyVisitor& key) {
  key.always();
  key(keys::trainer, software.trainer, TrainerName{},
      "Whose training loop runs; `none` is a bare loop. It brings that loop's behaviour, and none "
      "of the tool's default hyperparameters.");
  key(keys::date, software.date, Month{},
      "Takes the releases of that month for each library that is not given.");
  for (std::size_t i = 0; i < keys::versions.size(); ++i) {
    key(keys::versions[i], software.versions[i], VersionText{},
        "The library's version, as `pip freeze` prints it.", "the newest that is followed");
  }
}

Value version_as_text(std::string_view key, const Value& value) {
  const bool is_version = std::ranges::count(keys::versions, key) > 0 || key == keys::date;
  return is_version && value.kind() == Value::Kind::real
             ? Value::text(value.as_written(), value.where())
             : value;
}

}  // namespace shardsim
