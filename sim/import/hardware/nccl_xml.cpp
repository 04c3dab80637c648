// The XML of NCCL_TOPO_FILE and NCCL_TOPO_DUMP_FILE (NCCL, src/graph/xml.cc): a tree of `pci`
// elements below each `cpu`.
#include <algorithm>
#include <array>
#include <cmath>

#include <pugixml.hpp>

#include "sim/base/text.hpp"
#include "sim/import/hardware/node_report.hpp"
#include "sim/input/file.hpp"

namespace shardsim::importers {
namespace {

constexpr std::size_t max_elements = 256;

struct FoundGpu {
  pugi::xml_node element;
  int place = 0;

  /// CUDA numbers GPUs of one kind by their bus addresses.
  [[nodiscard]] std::pair<int, std::string> order() const {
    return {element.child("gpu").attribute("dev").as_int(),
            lower_case(element.attribute("busid").value())};
  }
};

bool has_class(const pugi::xml_node& element, const char* attribute, std::string_view prefix) {
  return std::string_view(element.attribute(attribute).value()).starts_with(prefix);
}

/// 2.5, 5, 8, 16, 32 and 64 GT/s are generations 1 to 6.
std::optional<int> generation_of(const pugi::xml_node& element) {
  const double speed = element.attribute("link_speed").as_double();
  if (std::isnan(speed) || speed < 2 || speed > 128) return std::nullopt;
  return static_cast<int>(std::lround(std::log2(speed) - (speed < 4 ? 0.3 : 0)));
}

std::string likely_gpu(const pugi::xml_node& element) {
  using Entry = std::pair<unsigned, const char*>;
  constexpr std::array by_device{Entry{0x20b0, "A100-SXM-40GB"},  Entry{0x20b2, "A100-SXM-80GB"},
                                 Entry{0x20b5, "A100-PCIe-80GB"}, Entry{0x20f1, "A100-PCIe-40GB"},
                                 Entry{0x2330, "H100-SXM-80GB"},  Entry{0x2331, "H100-PCIe-80GB"},
                                 Entry{0x2335, "H200-SXM-141GB"}, Entry{0x1db1, "V100-SXM2-16GB"},
                                 Entry{0x1db5, "V100-SXM2-32GB"}, Entry{0x2321, "H100-NVL-94GB"},
                                 Entry{0x2324, "H800-80GB"},      Entry{0x2329, "H20-96GB"},
                                 Entry{0x2901, "B200-180GB"},     Entry{0x2204, "RTX3090-24GB"},
                                 Entry{0x2684, "RTX4090-24GB"},   Entry{0x2235, "A40-48GB"},
                                 Entry{0x2237, "A10G-24GB"},      Entry{0x27b8, "L4-24GB"}};
  constexpr std::array by_capability{Entry{70, "V100-SXM2-32GB"}, Entry{75, "T4-16GB"},
                                     Entry{80, "A100-SXM-80GB"},  Entry{86, "A6000-48GB"},
                                     Entry{89, "L40S-48GB"},      Entry{90, "H100-SXM-80GB"},
                                     Entry{100, "B200-180GB"},    Entry{120, "RTXPRO6000-96GB"}};
  for (const auto& [device, name] : by_device) {
    if (element.attribute("device").as_uint() == device) return name;
  }
  for (const auto& [capability, name] : by_capability) {
    if (element.child("gpu").attribute("sm").as_uint() == capability) return name;
  }
  // A switch of its own for a GPU or two is how SXM boards are built.
  if (std::string_view(element.parent().name()) != "pci") return "";
  const int generation = generation_of(element).value_or(0);
  if (generation == 5) return "H100-SXM-80GB";
  return generation == 4 ? "A100-SXM-80GB" : "";
}

class Reader {
 public:
  explicit Reader(NodeReport& report) : report_(report) {}

  void read_place(const pugi::xml_node& element, int parent) {
    const auto place = static_cast<int>(report_.places.size());
    const int lanes = element.attribute("link_width").as_int();
    report_.places.push_back({parent, lanes > 0 && lanes <= 16 ? lanes : 16});
    check_size(report_.places.size());
    for (const pugi::xml_node& child : element.children()) {
      if (std::string_view(child.name()) == "nic") read_nic(child, place);
      if (std::string_view(child.name()) == "pci") read_device(child, place);
    }
  }

  void finish() {
    adopt_unclassed();
    if (gpus_.empty() || gpus_.size() > topology::max_node_gpus) {
      throw InputError(report_.where,
                       "found {} GPUs below <system><cpu>, and a node holds 1 to {}; give the file "
                       "that NCCL_TOPO_DUMP_FILE names",
                       gpus_.size(), topology::max_node_gpus);
    }
    std::stable_sort(gpus_.begin(), gpus_.end(),
                     [](const FoundGpu& a, const FoundGpu& b) { return a.order() < b.order(); });
    for (const FoundGpu& gpu : gpus_) report_.gpus.push_back(gpu.place);
    const pugi::xml_node first = gpus_.front().element;
    report_.likely_gpu = likely_gpu(first);
    report_.pcie_generation = generation_of(first);
    if (const int lanes = first.attribute("link_width").as_int(); lanes > 0 && lanes <= 16)
      report_.gpu_lanes = lanes;
    for (int gpu = 0; gpu < static_cast<int>(gpus_.size()); ++gpu) read_nvlinks(gpu);
  }

 private:
  void check_size(std::size_t size) const {
    if (size > max_elements)
      throw InputError(report_.where, "the node is over the limit of {} devices of a kind",
                       max_elements);
  }

  /// Some clouds' files give only bus addresses. GPUs come in even numbers, and NICs after them.
  void adopt_unclassed() {
    if (unclassed_.empty()) return;
    if (!gpus_.empty()) {
      report_.guesses["sockets"] = "PCI devices without a class are left out";
      return;
    }
    report_.guesses["sockets"] = "PCI devices without a class are taken to be GPUs";
    if (unclassed_.size() > 1 && unclassed_.size() % 2 == 1) {
      report_.guesses["sockets"] += ", and the odd one a NIC";
      read_nic({}, unclassed_.back().place);
      unclassed_.pop_back();
    }
    gpus_.insert(gpus_.end(), unclassed_.begin(), unclassed_.end());
  }

  void read_device(const pugi::xml_node& element, int place) {
    if (!element.child("pci").empty() || has_class(element, "class", "0x0604")) {
      read_place(element, place);
    } else if (!element.child("nic").empty() || has_class(element, "class", "0x02")) {
      read_nic(element.child("nic"), place);
      if (has_class(element, "class", "0x0207")) report_.network = topology::Transport::infiniband;
      if (has_class(element, "device", "0xefa")) report_.network = topology::Transport::efa;
    } else if (has_class(element, "class", "0x0108")) {
      report_.drives.push_back(place);
      check_size(report_.drives.size());
    } else if (!element.child("gpu").empty() || has_class(element, "class", "0x03")) {
      gpus_.push_back({element, place});
    } else if (element.attribute("class").empty()) {
      read_unclassed(element, place);
    }
  }

  /// A comment after it may say what it is.
  void read_unclassed(const pugi::xml_node& element, int place) {
    const pugi::xml_node next = element.next_sibling();
    const std::string comment =
        next.type() == pugi::node_comment ? lower_case(trimmed(next.value())) : "";
    if (comment.starts_with("efa")) report_.network = topology::Transport::efa;
    if (comment.starts_with("nic") || comment.starts_with("efa")) {
      read_nic({}, place);
    } else {
      (comment.starts_with("gpu") ? gpus_ : unclassed_).push_back({element, place});
    }
  }

  void read_nic(const pugi::xml_node& element, int place) {
    report_.nics.push_back(place);
    check_size(report_.nics.size());
    double mbps = 0;
    for (const pugi::xml_node& net : element.children("net"))
      mbps += net.attribute("speed").as_double();
    if (mbps >= 10 && mbps <= 1e8)
      report_.nic_gbps = std::max(report_.nic_gbps.value_or(0), mbps / 1000);
    const std::string_view name = element.child("net").attribute("name").value();
    if (name.starts_with("mlx")) report_.network = topology::Transport::infiniband;
    if (name.starts_with("e") && !report_.network) report_.network = topology::Transport::ethernet;
  }

  void read_nvlinks(int gpu) {
    const pugi::xml_node element = gpus_[gpu].element.child("gpu");
    if (element.empty()) return;  // A cloud's file leaves NVLink for NCCL to find.
    auto& links = report_.nvlinks ? *report_.nvlinks : report_.nvlinks.emplace();
    const auto count = static_cast<int>(gpus_.size());
    int switched = 0;
    for (const pugi::xml_node& link : element.children("nvlink")) {
      const int bonded = std::clamp(link.attribute("count").as_int(), 1, 256);
      if (has_class(link, "tclass", "0x0680")) switched = std::min(switched + bonded, 256);
      const auto target = std::find_if(gpus_.begin(), gpus_.end(), [&](const FoundGpu& other) {
        return same_name(other.element.attribute("busid").value(),
                         link.attribute("target").value());
      });
      auto peer = static_cast<int>(target - gpus_.begin());
      if (peer == gpu) {
        peer ^= 1;
        report_.guesses["nvlink"] =
            "links that lead to their own GPU are taken as bridges between neighbours";
      }
      if (peer < count) links[std::minmax(gpu, peer)] = bonded;
    }
    for (int peer = gpu + 1; switched > 0 && peer < count; ++peer) links[{gpu, peer}] = switched;
  }

  NodeReport& report_;
  std::vector<FoundGpu> gpus_, unclassed_;
};

}  // namespace

NodeReport parse_nccl_xml(std::string_view text, const std::string& source) {
  NodeReport report{.where = input::place_of(source), .tool = "NCCL topology XML"};
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(
      text.data(), text.size(), pugi::parse_default | pugi::parse_comments, pugi::encoding_utf8);
  if (!parsed) {
    Where where = report.where;
    const std::string_view before = text.substr(0, static_cast<std::size_t>(parsed.offset));
    where.line = 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
    throw InputError(where, "is not well-formed XML: {}; check that the file is whole",
                     parsed.description());
  }
  Reader reader(report);
  for (const pugi::xml_node& cpu : document.child("system").children("cpu"))
    reader.read_place(cpu, topology::Place::host);
  reader.finish();
  return report;
}

}  // namespace shardsim::importers
