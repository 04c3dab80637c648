#include "sim/report/json.hpp"

#include <limits>

#include <nlohmann/json.hpp>

namespace shardsim::report {
namespace {

using Json = nlohmann::ordered_json;

Json convert(const Value& value) {
  using Limits = std::numeric_limits<Count>;
  switch (value.kind()) {
    case Value::Kind::null:
      break;
    case Value::Kind::boolean:
      return value.as_bool();
    case Value::Kind::integer:
      return value.as_count(Limits::min(), Limits::max());
    case Value::Kind::real:
      return value.as_real(-1e308, 1e308);
    case Value::Kind::text:
      return value.as_text();
    case Value::Kind::list: {
      Json list = Json::array();
      for (const Value& item : value.items()) list.push_back(convert(item));
      return list;
    }
    case Value::Kind::map: {
      Json map = Json::object();
      for (const auto& [key, entry] : value.entries()) map[key] = convert(entry);
      return map;
    }
  }
  return nullptr;
}

}  // namespace

std::string to_json(const Value& value, bool indent) {
  return convert(value).dump(indent ? 2 : -1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace shardsim::report
