#include "sim/input/json.hpp"

#include <iterator>
#include <limits>

#include <nlohmann/json.hpp>

#include "sim/base/text.hpp"
#include "sim/input/document_builder.hpp"

namespace shardsim::input {
namespace {

using Json = nlohmann::json;

/// Walks the text and keeps the line of the last character read, which the parser does not report.
struct LineCounter {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  LineCounter& operator++() {
    *line = newlines;
    if (*at++ == '\n') ++newlines;
    return *this;
  }
  bool operator==(const LineCounter& other) const { return at == other.at; }

  std::string_view::const_iterator at{};
  int* line = nullptr;
  int newlines = 0;
};

/// nlohmann's SAX interface.
struct JsonEvents {
  bool null() { return add(Value::null(place())); }
  bool boolean(bool value) { return add(Value::boolean(value, place())); }
  bool number_integer(std::int64_t value) { return add(Value::integer(value, place())); }
  bool number_unsigned(std::uint64_t value) {
    if (value > std::numeric_limits<std::int64_t>::max()) {
      return add(Value::real(static_cast<double>(value), place()));
    }
    return number_integer(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& written) {
    return add(Value::real(value, place(), written));
  }
  bool string(std::string& value) { return add(Value::text(value, place())); }
  static bool binary(Json::binary_t&) { return false; }
  bool start_object(std::size_t) { return open(Value::Kind::map); }
  bool start_array(std::size_t) { return open(Value::Kind::list); }
  bool end_object() { return end_array(); }
  bool end_array() {
    builder.close();
    return true;
  }
  bool key(std::string& name) {
    builder.key(name, line);
    return true;
  }
  bool parse_error(std::size_t, const std::string&, const Json::exception& exception) {
    const std::string_view what = exception.what();
    const std::size_t dash = what.find(" - ");
    error = excerpt(dash == std::string_view::npos ? what : what.substr(dash + 3));
    return false;
  }

  [[nodiscard]] Where place() const { return builder.next_place(line); }
  bool add(Value value) {
    builder.scalar(std::move(value));
    return true;
  }
  bool open(Value::Kind kind) {
    builder.open(kind, line);
    return true;
  }

  DocumentBuilder builder;
  int line = 0;
  std::string error;
};

}  // namespace

JsonOutcome parse_json(std::string_view text, const Where& place, std::vector<Where>* repeated) {
  JsonEvents events{DocumentBuilder(place, repeated)};
  const bool parsed =
      Json::sax_parse(LineCounter{text.begin(), &events.line}, LineCounter{text.end()}, &events,
                      Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  if (parsed) return {.document = events.builder.document()};
  return {.error_place = events.builder.place_at(events.line), .error = events.error};
}

}  // namespace shardsim::input
