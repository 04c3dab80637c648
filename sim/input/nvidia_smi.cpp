// The matrix that `nvidia-smi topo -m` prints. Each cell says how far apart two devices are, so the
// tree is found by grouping the devices at each distance.
#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "sim/base/ids.hpp"
#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/input/survey.hpp"
#include "sim/input/words.hpp"

namespace shardsim::input {
namespace {

using Words = std::vector<std::string_view>;
using Group = std::vector<int>;

constexpr std::size_t max_devices = 256;
constexpr Count max_cpu = 16'383;

enum class Distance : std::uint8_t { self, one_switch, switches, socket, system, hidden };

/// The GPUs' rows. Columns are the GPUs and then the NICs.
struct Matrix {
  int gpus = 0, devices = 0;
  std::vector<std::vector<Distance>> cells;
  std::vector<std::string_view> affinities;
  std::map<std::pair<int, int>, int> nvlinks;
};

/// A paste can lose the escape character of the header's underline and keep the rest.
std::string without_underline(std::string_view text) {
  std::string clean;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 3, "[4m") == 0 || text.compare(at, 3, "[0m") == 0) {
      at += 2;
    } else if (text[at] != '\x1b') {
      clean += text[at];
    }
  }
  return clean;
}

bool is_gpu(std::string_view word, int number) {
  return same_name(word, fmt::format("GPU{}", number));
}

void read_header(const Words& words, const Where& where, Matrix& matrix) {
  for (const std::string_view word : words) {
    if (same_name(word, "CPU") || same_name(word, "NUMA") || same_name(word, "GPU")) break;
    if (matrix.gpus == matrix.devices++ && is_gpu(word, matrix.gpus)) ++matrix.gpus;
  }
  if (matrix.gpus > topology::max_node_gpus || matrix.devices > static_cast<int>(max_devices)) {
    throw InputError(where, "a node holds at most {} GPUs and {} devices", topology::max_node_gpus,
                     max_devices);
  }
}

void read_row(const Words& words, const Where& where, Matrix& matrix) {
  const auto gpu = static_cast<int>(matrix.cells.size());
  if (static_cast<int>(words.size()) <= matrix.devices) {
    throw InputError(where, "GPU{} has {} cells for {} devices; paste whole lines", gpu,
                     words.size() - 1, matrix.devices);
  }
  std::vector<Distance>& row = matrix.cells.emplace_back();
  for (int device = 0; device < matrix.devices; ++device) {
    const std::string cell = lower_case(words[device + 1]);
    const auto links = cell.starts_with("nv") ? parse_integer(cell.substr(2)) : std::nullopt;
    if (links && *links > 0 && *links <= 256 && device < matrix.gpus && device != gpu) {
      matrix.nvlinks[std::minmax(gpu, device)] = static_cast<int>(*links);
      row.push_back(Distance::hidden);
      continue;
    }
    constexpr std::array distances{Distance::self,   Distance::one_switch, Distance::switches,
                                   Distance::socket, Distance::socket,     Distance::system,
                                   Distance::system, Distance::socket};
    const Value name = Value::text(std::string(words[device + 1]), where);
    row.push_back(
        distances[name.as_choice({"X", "PIX", "PXB", "PHB", "NODE", "SYS", "SOC", "C2C"})]);
    if ((row.back() == Distance::self) != (device == gpu)) {
      throw InputError(where, "the X of GPU{} is not in its own column; paste the output unchanged",
                       gpu);
    }
  }
  matrix.affinities.push_back(
      static_cast<int>(words.size()) > matrix.devices + 1 ? words[matrix.devices + 1] : "");
}

Matrix read_matrix(std::string_view text, Where where) {
  Matrix matrix;
  for (const std::string_view line : split(text, '\n')) {
    ++where.line;
    const Words words = words_of(line);
    if (words.empty()) continue;
    if (matrix.gpus == 0) {
      if (is_gpu(words[0], 0) && (words.size() == 1 || !same_name(words[1], "X")))
        read_header(words, where, matrix);
    } else if (is_gpu(words[0], static_cast<int>(matrix.cells.size()))) {
      read_row(words, where, matrix);
      if (static_cast<int>(matrix.cells.size()) == matrix.gpus) return matrix;
    }
  }
  where.line = 0;
  if (matrix.gpus == 0) {
    throw InputError(where,
                     "is neither NCCL topology XML nor the output of `nvidia-smi topo -m`, whose "
                     "header starts with GPU0");
  }
  throw InputError(where, "the row of GPU{} is missing; paste the whole matrix",
                   matrix.cells.size());
}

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
            Survey& survey, std::vector<int>& place_of) {
  for (const int device : devices) place_of[device] = place;
  if (distance == Distance::self) return;
  for (const Group& group : groups_within(matrix, devices, distance)) {
    const bool is_socket = distance == Distance::socket;
    const bool same_switch = distance == Distance::one_switch && group.size() == devices.size();
    if (group.front() >= matrix.gpus) continue;  // NICs that are far from every GPU.
    if (!is_socket && (group.size() == 1 || same_switch)) continue;
    survey.places.push_back({.parent = place});
    attach(matrix, group, static_cast<int>(survey.places.size()) - 1,
           static_cast<Distance>(index(distance) - 1), survey, place_of);
  }
}

/// "0-19,40-59" lists a socket's cores and then their second hardware threads.
std::optional<int> count_cores(const Matrix& matrix) {
  Count cores = 0;
  for (const std::string_view affinity :
       std::set(matrix.affinities.begin(), matrix.affinities.end())) {
    const Words ranges = split(affinity, ',');
    const bool threads = ranges.size() == 2;
    for (std::size_t at = 0; at < (threads ? 1 : ranges.size()); ++at) {
      const Words ends = split(ranges[at], '-');
      const auto first = parse_integer(ends.front()), last = parse_integer(ends.back());
      if (!first || !last || *last < *first || *last > max_cpu) return std::nullopt;
      cores += *last - *first + 1;
    }
  }
  if (cores < matrix.gpus || cores > max_cpu) return std::nullopt;  // Some guests are shown one.
  return static_cast<int>(cores);
}

}  // namespace

Survey parse_nvidia_smi(std::string_view text, const std::string& source) {
  Survey survey{.where = place_of(source), .tool = "nvidia-smi topo -m"};
  const std::string clean = without_underline(text);
  const Matrix matrix = read_matrix(clean, survey.where);
  Group devices(matrix.devices);
  std::iota(devices.begin(), devices.end(), 0);
  std::vector<int> places(devices.size());
  attach(matrix, devices, topology::Place::host, Distance::socket, survey, places);
  survey.gpus.assign(places.begin(), places.begin() + matrix.gpus);
  survey.nics.assign(places.begin() + matrix.gpus, places.end());
  survey.nvlinks = matrix.nvlinks;
  survey.shows_switches =
      matrix.nvlinks.size() < static_cast<std::size_t>(matrix.gpus * (matrix.gpus - 1) / 2) ||
      !survey.nics.empty();
  survey.cpu_cores = count_cores(matrix);
  if (survey.cpu_cores)
    survey.guesses["cpu_cores"] =
        "counted from the CPU affinities, which may include hardware threads";
  if (!survey.nics.empty()) survey.network = topology::Transport::infiniband;
  return survey;
}

}  // namespace shardsim::input
