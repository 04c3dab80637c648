// The matrix that `nvidia-smi topo -m` prints. Each cell says how far apart two devices are, so the
// tree is found by grouping the devices at each distance.
#include <algorithm>
#include <array>
#include <numeric>

#include "sim/base/ids.hpp"
#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/hardware/node_report.hpp"
#include "sim/input/file.hpp"
#include "sim/input/words.hpp"

namespace shardsim::importers {
namespace {

using Words = std::vector<std::string_view>;
using Group = std::vector<int>;

constexpr int max_devices = 256;
constexpr Count max_cpu = 16'383;

enum class Distance : std::uint8_t { self, one_switch, switches, socket, system, hidden };

/// The GPUs' rows. Columns are the GPUs and then the NICs.
struct Matrix {
  int gpus = 0, devices = 0;
  std::vector<std::vector<Distance>> cells;
  std::vector<std::string_view> affinities;
  std::map<std::pair<int, int>, int> nvlinks;
};

struct Word {
  std::string_view text;
  int line = 0;
};

/// A paste turns the escape character of the header's underline into something else, or loses it.
/// It may also add the borders of a table or the marks of a quotation.
std::string without_marks(std::string_view text) {
  constexpr std::array<std::string_view, 11> marks{
      "[4m", "[0m", "\x1b", "\ufffd", "\u241b", "^[", "\\x1b", "\\033", "|", ">", "`"};
  std::string clean;
  while (!text.empty()) {
    const auto* mark = std::find_if(marks.begin(), marks.end(),
                                    [text](std::string_view m) { return text.starts_with(m); });
    clean += mark == marks.end() ? text.front() : ' ';
    text.remove_prefix(mark == marks.end() ? 1 : mark->size());
  }
  return clean;
}

bool is_gpu(std::string_view word, int number) {
  return word.size() > 3 && same_name(word.substr(0, 3), "GPU") &&
         parse_integer(word.substr(3)) == number;
}

/// Reads word by word, since pasting wraps lines and joins them.
class MatrixReader {
 public:
  MatrixReader(std::string_view text, Where where) : where_(std::move(where)) {
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      for (const std::string_view word : input::words_of(line)) words_.push_back({word, number});
    }
  }

  Matrix read() {
    read_header();
    for (int gpu = 0; gpu < matrix_.gpus; ++gpu) read_row(gpu);
    return matrix_;
  }

 private:
  [[nodiscard]] std::string_view word(std::size_t ahead = 0) const {
    return at_ + ahead < words_.size() ? words_[at_ + ahead].text : "";
  }
  [[nodiscard]] Where here() const {
    return {where_.source, words_[std::min(at_, words_.size() - 1)].line};
  }

  /// The GPU0 of the header is the last before the one that starts a row.
  void read_header() {
    std::optional<std::size_t> header;
    for (; !word().empty() && !(is_gpu(word(), 0) && same_name(word(1), "X")); ++at_) {
      if (is_gpu(word(), 0) &&
          (!header || is_gpu(word(1), 1) || !is_gpu(words_[*header + 1].text, 1)))
        header = at_;
    }
    if (!header) {
      throw InputError(where_,
                       "is neither NCCL topology XML nor the output of `nvidia-smi topo -m`, whose "
                       "header starts with GPU0");
    }
    for (at_ = *header; !word().empty() && !same_name(word(), "CPU") &&
                        !same_name(word(), "NUMA") && !word().starts_with("--") &&
                        !word().starts_with(":-") && (matrix_.devices == 0 || !is_gpu(word(), 0));
         ++at_) {
      if (matrix_.gpus == matrix_.devices++ && is_gpu(word(), matrix_.gpus)) ++matrix_.gpus;
    }
    if (matrix_.gpus > topology::max_node_gpus || matrix_.devices > max_devices) {
      throw InputError(here(), "the header is over the limit of {} GPUs and {} devices in a node",
                       topology::max_node_gpus, max_devices);
    }
  }

  void read_row(int gpu) {
    while (!word().empty() && !is_gpu(word(), gpu)) ++at_;
    if (word().empty()) {
      throw InputError(where_, "the row of GPU{} is missing; paste the whole matrix", gpu);
    }
    const Where start = here();
    std::vector<Distance>& row = matrix_.cells.emplace_back();
    for (++at_; std::ssize(row) < matrix_.devices; ++at_) {
      if (word().empty() || is_gpu(word(), gpu + 1)) {
        throw InputError(start, "GPU{} has {} cells for {} devices; paste whole lines", gpu,
                         row.size(), matrix_.devices);
      }
      row.push_back(read_cell(gpu, static_cast<int>(row.size())));
    }
    const bool has_affinity = word().find_first_of("0123456789") == 0;
    matrix_.affinities.push_back(has_affinity ? word() : "");
  }

  Distance read_cell(int gpu, int device) {
    const std::string cell = lower_case(word());
    const auto links = cell.starts_with("nv") ? parse_integer(cell.substr(2)) : std::nullopt;
    const bool linked = links && *links > 0 && *links <= 256 && device < matrix_.gpus;
    if (device < gpu && matrix_.nvlinks.contains({device, gpu}) != linked) {
      throw InputError(
          here(),
          "GPU{} and GPU{} have NVLinks in only one of their rows; paste the output unchanged",
          device, gpu);
    }
    using enum Distance;
    constexpr std::array distances{self,   one_switch, switches, socket,
                                   socket, system,     system,   socket};
    const Distance distance =
        linked ? hidden
               : distances[Value::text(std::string(word()), here())
                               .as_choice({"X", "PIX", "PXB", "PHB", "NODE", "SYS", "SOC", "C2C"})];
    if ((distance == self) != (device == gpu)) {
      throw InputError(here(),
                       "the X of GPU{} is not in its own column; paste the output unchanged", gpu);
    }
    if (linked) matrix_.nvlinks[std::minmax(gpu, device)] = static_cast<int>(*links);
    return distance;
  }

  Where where_;
  std::vector<Word> words_;
  std::size_t at_ = 0;
  Matrix matrix_;
};

/// NVLink hides how far apart two GPUs are on PCIe. They share a socket if nothing says otherwise.
bool share_socket(const Matrix& matrix, int a, int b) {
  if (matrix.affinities[a] != matrix.affinities[b]) return false;
  for (int device = 0; device < matrix.devices; ++device) {
    const Distance from_a = matrix.cells[a][device], from_b = matrix.cells[b][device];
    if (from_a == Distance::hidden || from_b == Distance::hidden) continue;
    if ((from_a == Distance::system) != (from_b == Distance::system)) return false;
  }
  return true;
}

/// The groups of `devices` that chains of at most `distance` connect.
std::vector<Group> groups_within(const Matrix& matrix, Group devices, Distance distance) {
  const auto near = [&](int a, int b) {
    const auto [gpu, other] = std::minmax(a, b);
    if (gpu >= matrix.gpus) return false;
    const Distance cell = matrix.cells[gpu][other];
    return cell == Distance::hidden
               ? distance == Distance::socket && share_socket(matrix, gpu, other)
               : cell <= distance;
  };
  std::vector<Group> groups;
  while (!devices.empty()) {
    Group& group = groups.emplace_back(1, devices.front());
    devices.erase(devices.begin());
    for (std::size_t at = 0; at < group.size(); ++at) {
      const auto far = std::stable_partition(devices.begin(), devices.end(),
                                             [&](int device) { return near(group[at], device); });
      group.insert(group.end(), devices.begin(), far);
      devices.erase(devices.begin(), far);
    }
  }
  return groups;
}

/// Puts `devices` on `place`, and those of them that are at most `distance` apart on places below.
void attach(const Matrix& matrix, const Group& devices, int place, Distance distance,
            NodeReport& report, std::vector<int>& place_of) {
  for (const int device : devices) place_of[device] = place;
  if (distance == Distance::self) return;
  for (const Group& group : groups_within(matrix, devices, distance)) {
    const bool is_socket = distance == Distance::socket;
    const bool same_switch = distance == Distance::one_switch && group.size() == devices.size();
    if (group.front() >= matrix.gpus) continue;  // NICs that are far from every GPU.
    if (!is_socket && (group.size() == 1 || same_switch)) continue;
    report.places.push_back({.parent = place});
    attach(matrix, group, static_cast<int>(report.places.size()) - 1,
           static_cast<Distance>(index(distance) - 1), report, place_of);
  }
}

/// "0-19,40-59" lists some cores and then their second hardware threads, which Linux numbers after
/// all the first ones: the machine has 40 cores. A single range is taken to hold only cores.
std::optional<int> count_cores(const Matrix& matrix) {
  Count cores = 0;
  for (const std::string_view affinity : matrix.affinities) {
    const Words ranges = split(affinity, ','), ends = split(ranges.front(), '-');
    const auto first = parse_integer(ends.front()), last = parse_integer(ends.back());
    const auto sibling = parse_integer(split(ranges.back(), '-').front());
    // The tool cuts a list such as 0,2,4,6,8,10 short, and some guests are shown one core.
    if (ranges.size() > 2 || ends.size() != 2 || !first || !last || !sibling || *last > max_cpu)
      return std::nullopt;
    cores = std::max(cores, ranges.size() == 2 ? *sibling - *first : *last + 1);
  }
  if (cores < matrix.gpus || cores > max_cpu) return std::nullopt;
  return static_cast<int>(cores);
}

}  // namespace

NodeReport parse_nvidia_smi(std::string_view text, const std::string& source) {
  NodeReport report{.where = input::place_of(source), .tool = "nvidia-smi topo -m"};
  const std::string clean = without_marks(text);
  const Matrix matrix = MatrixReader(clean, report.where).read();
  Group devices(matrix.devices);
  std::iota(devices.begin(), devices.end(), 0);
  std::vector<int> places(devices.size());
  attach(matrix, devices, topology::Place::host, Distance::socket, report, places);
  report.gpus.assign(places.begin(), places.begin() + matrix.gpus);
  report.nics.assign(places.begin() + matrix.gpus, places.end());
  report.nvlinks = matrix.nvlinks;
  report.shows_switches =
      matrix.nvlinks.size() < static_cast<std::size_t>(matrix.gpus * (matrix.gpus - 1) / 2) ||
      !report.nics.empty();
  report.cpu_cores = count_cores(matrix);
  if (report.cpu_cores)
    report.guesses["cpu_cores"] =
        "counted from the CPU affinities, which may include hardware threads";
  if (!report.nics.empty()) report.network = topology::Transport::infiniband;
  return report;
}

}  // namespace shardsim::importers
