#include "sim/input/yaml.hpp"

#include <map>
#include <sstream>

#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/document_builder.hpp"
#include "sim/input/file.hpp"
#include "sim/input/json.hpp"

namespace shardsim::input {
namespace {

/// Events rather than yaml-cpp's nodes: those hide duplicate keys and the cost of aliases.
class Events : public YAML::EventHandler {
 public:
  explicit Events(DocumentBuilder& builder) : builder_(builder) {}

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    OnScalar(mark, "?", anchor, "null");
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Where where = builder_.next_place(mark.line);
    if (builder_.wants_key()) {
      remember(anchor, {Value::text(text, std::move(where))});
      builder_.key(text, mark.line);
      return;
    }
    const bool is_text = tag == "!" || tag.ends_with(":str");
    remember(anchor, builder_.scalar(is_text ? Value::text(text, std::move(where))
                                             : plain_scalar(text, std::move(where))));
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw InputError(builder_.next_place(mark.line),
                       "this alias is inside its own anchor, which makes a cycle; remove it");
    }
    if (builder_.wants_key()) {
      builder_.key(found->second.value.as_text(), mark.line);
    } else {
      builder_.repeat(found->second, mark.line);
    }
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Value::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Value::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void open(Value::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    builder_.open(kind, mark.line);
    open_anchors_.push_back(anchor);
  }
  void close() {
    remember(open_anchors_.back(), builder_.close());
    open_anchors_.pop_back();
  }
  void remember(YAML::anchor_t anchor, DocumentBuilder::Part part) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = std::move(part);
  }

  DocumentBuilder& builder_;
  std::map<YAML::anchor_t, DocumentBuilder::Part> anchors_;
  std::vector<YAML::anchor_t> open_anchors_;
};

/// yaml-cpp scans a whole flow collection before its first event, so the builder's limits would
/// come seconds late. Counting punctuation refuses such text first; quotes and comments are counted
/// too, hence the margin on nesting.
void check_size(std::string_view text, const Where& place) {
  if (std::ssize(text) > max_yaml_bytes) {
    throw InputError({place.source}, "the text is over YAML's limit of {} MiB; write it as JSON",
                     max_yaml_bytes / MiB);
  }
  int depth = 0;
  Count values = 0;
  for (const char c : text) {
    if (c == ']' || c == '}') depth = std::max(0, depth - 1);
    if ((c == '[' || c == '{') && ++depth > 16 * max_nesting) {
      throw InputError({place.source}, "nesting is over the limit of {} levels", max_nesting);
    }
    if ((c == ',' || c == '\n' || c == '[' || c == '{') && ++values > max_values) {
      throw InputError({place.source}, "the document is over the limit of {} values", max_values);
    }
  }
}

/// YAML forbids tabs as indentation. Where they are the only indentation their meaning is plain.
std::string indented_with_spaces(std::string_view text, const DocumentBuilder& builder) {
  std::string result;
  int number = 0, first_tabbed = -1;
  bool spaced = false;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view content = trimmed(line);
    if (!content.empty()) {
      const std::size_t tabs = line.find_first_not_of('\t');
      const std::string_view indent = line.substr(0, line.find_first_not_of(" \t"));
      if (!content.starts_with('#')) {
        spaced = spaced || line.starts_with(' ');
        if (first_tabbed < 0 && tabs > 0) first_tabbed = number;
      }
      result.append(2 * tabs + (indent.size() - tabs), ' ').append(content);
    }
    result += '\n';
    ++number;
  }
  if (spaced && first_tabbed >= 0 && !trimmed(text).starts_with('{')) {
    throw InputError(builder.place_at(first_tabbed),
                     "this line is indented with a tab and others with spaces; use spaces only");
  }
  return result;
}

Value parse_with_yaml_cpp(std::string_view text, const Where& place, std::vector<Where>* repeated) {
  check_size(text, place);
  DocumentBuilder builder(place, repeated), following(place);
  std::istringstream stream(indented_with_spaces(text, builder));
  try {
    YAML::Parser parser(stream);
    Events events(builder), following_events(following);
    parser.HandleNextDocument(events);
    // A closing `---` makes one empty document more. On a stray comma yaml-cpp gives them for ever.
    if (parser.HandleNextDocument(following_events) &&
        (!following.document().is_null() || parser.HandleNextDocument(following_events))) {
      throw InputError(following.document().where(),
                       "found more text after the end of the document; keep one document a file");
    }
  } catch (const YAML::Exception& error) {
    throw InputError(builder.place_at(error.mark.line),
                     "not valid YAML: {}; check the indentation, quotes and brackets", error.msg);
  }
  return builder.document();
}

}  // namespace

Value plain_scalar(const std::string& text, Where where) {
  if (text.empty() || text == "~" || same_name(text, "null")) return Value::null(std::move(where));
  if (same_name(text, "true") || same_name(text, "false")) {
    return Value::boolean(same_name(text, "true"), std::move(where));
  }
  if (const auto whole = parse_integer(text)) return Value::integer(*whole, std::move(where));
  if (const auto number = parse_real(text))
    return Value::real(*number, std::move(where), std::string(text));
  return Value::text(text, std::move(where));
}

Value parse_yaml_at(std::string_view text, const Where& place, std::vector<Where>* repeated) {
  const std::string decoded = decode_text(text, place);
  const std::string_view content = trimmed(decoded);
  if (!content.starts_with('{') && !content.starts_with('[') && !content.starts_with("//")) {
    return parse_with_yaml_cpp(decoded, place, repeated);
  }
  const JsonOutcome json = parse_json(decoded, place, repeated);
  if (json.document) return *json.document;
  if (repeated != nullptr) repeated->clear();
  try {
    return parse_with_yaml_cpp(decoded, place,
                               repeated);  // Flow style, trailing commas, Python's NaN.
  } catch (const InputError&) {
    if (!place.source || !lower_case(*place.source).ends_with(".json")) throw;
    throw InputError(json.error_place, "not valid JSON: {}; check the commas, quotes and brackets",
                     json.error);
  }
}

Value parse_yaml(std::string_view text, const std::string& source, std::vector<Where>* repeated) {
  Where place = place_of(source);
  place.line = 1;
  return parse_yaml_at(text, place, repeated);
}

Value parse_preset(std::string_view text, const std::string& source) {
  Where place = place_of(source);
  place.line = 1;
  return parse_with_yaml_cpp(std::string(text), place, nullptr);
}

Value read_yaml(const std::string& path, const Where& named_at) {
  return parse_yaml(read_text(path, named_at), source_name(path));
}

}  // namespace shardsim::input
