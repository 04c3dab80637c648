#include "sim/import/profiles/profile.hpp"

#include <algorithm>
#include <array>
#include <istream>
#include <map>
#include <memory>
#include <unordered_map>

#include <nlohmann/json.hpp>
#include <zlib.h>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"

namespace shardsim::importers {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_kept_events = 5'000'000, most_kernel_names = 100'000;
constexpr int deepest_json = 64;
constexpr std::string_view how_to_record = "docs/calibration.md shows how to record one";

/// zlib passes a file that is not compressed through as it is.
class GzipBuffer : public std::streambuf {
 public:
  explicit GzipBuffer(const std::string& path) : file_(gzopen(path.c_str(), "rb"), gzclose) {}
  [[nodiscard]] bool is_open() const { return file_ != nullptr; }

 private:
  int_type underflow() override {
    const int count = gzread(file_.get(), bytes_.data(), bytes_.size());
    if (count <= 0) return traits_type::eof();
    setg(bytes_.data(), bytes_.data(), bytes_.data() + count);
    return traits_type::to_int_type(bytes_.front());
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::array<char, 65'536> bytes_{};
};

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::optional<Count> whole_number(const Json& value) {
  return value.is_number_integer() ? std::optional(value.get<Count>()) : std::nullopt;
}

std::string_view json_text(const Json& value) {
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : "";
}

/// Takes the events of a trace in any order.
class EventCollector {
 public:
  explicit EventCollector(const std::string& source) : profile_{.source = source} {}

  void add(const Json& event) {
    const Json &start = member(event, "ts"), &duration = member(event, "dur");
    if (json_text(member(event, "ph")) != "X" || !start.is_number() || !duration.is_number())
      return;
    const Profile::Span span{start.get<double>(), start.get<double>() + duration.get<double>()};
    if (span.end < span.start || std::abs(span.start) > 1e19 || span.end > 1e19) return;
    // The categories had other names until 2022.
    const std::string category = lower_case(json_text(member(event, "cat")));
    using enum Profile::DeviceEvent::Kind;
    if (category == "kernel") return add_device_event(event, span, kernel);
    if (category == "gpu_memcpy" || category == "memcpy")
      return add_device_event(event, span, copy);
    if (category == "gpu_memset" || category == "memset")
      return add_device_event(event, span, fill);
    if (category == "cuda_runtime" || category == "cuda_driver" || category == "runtime") {
      if (const auto id = whole_number(member(member(event, "args"), "correlation"))) {
        count_kept();
        launches_[*id] = {span.start, thread_of(event)};
      }
    } else if (category == "cpu_op" || category == "user_annotation" || category == "operator") {
      add_host_event(event, span);
    }
  }

  Profile finish(const Json& header) && {
    const Json& job = member(header, "distributedInfo");
    profile_.rank = whole_number(member(job, "rank"));
    profile_.world_size = whole_number(member(job, "world_size"));
    profile_.process_groups = whole_number(member(job, "pg_count")).value_or(1);
    keep_launched_events();
    std::ranges::sort(profile_.operators, {}, &Profile::Operator::start);
    find_steps();
    return std::move(profile_);
  }

 private:
  static std::size_t thread_of(const Json& event) {
    const Json& id = member(event, "tid");
    return std::hash<std::string>()(id.is_string() ? id.get<std::string>() : id.dump());
  }

  void count_kept() {
    if (++kept_ <= most_kept_events && names_.size() <= most_kernel_names) return;
    throw InputError(
        input::place_of(profile_.source),
        "has more than {} kernels, launches and operators, or {} names; record fewer steps",
        most_kept_events, most_kernel_names);
  }

  void add_device_event(const Json& event, Profile::Span span, Profile::DeviceEvent::Kind kind) {
    const Json& args = member(event, "args");
    const std::optional<Count> id = whole_number(member(args, "correlation"));
    if (!id) return;
    count_kept();
    const auto [name, is_new] =
        names_.try_emplace(std::string(json_text(member(event, "name"))), names_.size());
    if (is_new) profile_.names.push_back(name->first);
    by_device_[whole_number(member(args, "device")).value_or(0)].push_back(
        {*id,
         {span, kind, name->second, whole_number(member(args, "bytes")).value_or(0),
          whole_number(member(args, "Group size")).value_or(0)}});
  }

  void add_host_event(const Json& event, Profile::Span span) {
    const std::string_view name = json_text(member(event, "name"));
    const Json& args = member(event, "args");
    const Json &shapes = member(args, "Input Dims"), &types = member(args, "Input type");
    const bool is_timed = name == "aten::mm" || name == "aten::addmm" || name == "aten::bmm" ||
                          name.starts_with("nccl:");
    if (name.starts_with("ProfilerStep")) {
      profile_.steps.push_back(span);
    } else if (name.starts_with("Optimizer.zero_grad")) {
      zeroings_.push_back(span.start);
    } else if (is_timed && shapes.is_array() && types.is_array() && !types.empty()) {
      Profile::Operator op{
          span, std::string(name), std::string(json_text(types.front())), {}, thread_of(event)};
      for (const Json& shape : shapes) {
        std::vector<Count>& sizes = op.shapes.emplace_back();
        for (const Json& size : shape) sizes.push_back(whole_number(size).value_or(0));
      }
      profile_.operators.push_back(std::move(op));
    } else {
      return;
    }
    count_kept();
  }

  void keep_launched_events() {
    const auto busiest = std::ranges::max_element(
        by_device_, {}, [](const auto& device) { return device.second.size(); });
    if (busiest != by_device_.end()) {
      for (auto& [id, event] : busiest->second) {
        const auto launch = launches_.find(id);
        if (launch == launches_.end()) continue;
        std::tie(event.launched, event.thread) = launch->second;
        profile_.events.push_back(event);
      }
    }
    if (profile_.events.empty()) {
      throw InputError(input::place_of(profile_.source),
                       "holds no GPU kernels with their launches; {}", how_to_record);
    }
    std::ranges::stable_sort(profile_.events, {}, &Profile::DeviceEvent::launched);
    if (by_device_.size() == 1) return;
    profile_.warnings.push_back(fmt::format("{} has work on {} GPUs; only GPU {} is read",
                                            profile_.source, by_device_.size(), busiest->first));
  }

  void find_steps() {
    std::vector<Profile::Span>& steps = profile_.steps;
    std::ranges::sort(steps, {}, &Profile::Span::start);
    if (!steps.empty()) return;
    std::ranges::sort(zeroings_);
    for (std::size_t i = 1; i < zeroings_.size(); ++i)
      steps.push_back({zeroings_[i - 1], zeroings_[i]});
    if (!steps.empty()) return;
    steps.push_back({profile_.events.front().launched, profile_.events.back().launched + 1});
    profile_.warnings.push_back(fmt::format(
        "{} marks no steps, and is taken for one; call the profiler's step() after each",
        profile_.source));
  }

  Profile profile_;
  std::size_t kept_ = 0;
  std::unordered_map<std::string, std::uint32_t> names_;
  /// Each event with its `correlation`, which its launch shares.
  std::map<Count, std::vector<std::pair<Count, Profile::DeviceEvent>>> by_device_;
  std::unordered_map<Count, std::pair<double, std::size_t>> launches_;
  std::vector<double> zeroings_;
};

}  // namespace

bool holds_profile(const std::string& path) {
  GzipBuffer file(path);
  if (!file.is_open()) return false;
  std::string start(MiB, ' ');
  file.sgetn(start.data(), std::ssize(start));
  return start.find("\"traceEvents\"") != std::string::npos;
}

Profile read_profile(const std::string& path) {
  GzipBuffer file(path);
  if (!file.is_open()) throw InputError(input::place_of(path), "cannot be opened; check its name");
  std::istream json(&file);
  return parse_profile(json, path);
}

Profile parse_profile(std::istream& json, const std::string& source) {
  EventCollector collector(source);
  std::string section;
  // Each event is dropped as soon as it is read, so the file may be far larger than memory.
  const auto keeps = [&](int depth, Json::parse_event_t step, const Json& parsed) {
    if (depth > deepest_json)
      throw InputError(input::place_of(source), "is nested too deeply to be a trace");
    if (depth == 1 && step == Json::parse_event_t::key) section = json_text(parsed);
    if (depth != 2 || step != Json::parse_event_t::object_end || section != "traceEvents")
      return true;
    collector.add(parsed);
    return false;
  };
  try {
    const Json header = Json::parse(json, keeps);
    return std::move(collector).finish(header);
  } catch (const Json::exception& error) {
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    throw InputError(input::place_of(source),
                     "is cut short, or is not a profiler's JSON trace{}; {}",
                     syntax ? fmt::format(" (at byte {})", syntax->byte) : "", how_to_record);
  }
}

}  // namespace shardsim::importers
