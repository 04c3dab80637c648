#include "sim/input/gpu_names.hpp"

#include <cctype>

#include "sim/base/text.hpp"

namespace shardsim::input {
namespace {

/// Only the letters and digits, without the maker's and the brand's names in front.
std::string bare_gpu_name(std::string_view name) {
  std::string bare = lower_case(name);
  std::erase_if(bare, [](unsigned char c) { return std::isalnum(c) == 0; });
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "amd", "instinct"})
    if (bare.starts_with(brand)) bare.erase(0, brand.size());
  return bare;
}

}  // namespace

std::string gpu_meant_by(std::string_view name, const Library& library) {
  // Machines' names and paths come here too.
  if (name.find('.') != std::string_view::npos || library.preset(PresetKind::topology, name))
    return {};
  const Value table = *library.preset(PresetKind::table, "gpu-names");
  for (const auto& [printed, gpu] : table.at("whole_names").entries())
    if (same_name(printed, trimmed(name))) return gpu.as_text();
  const std::string wanted = bare_gpu_name(name);
  for (const auto& [printed, gpu] : table.at("names").entries())
    if (bare_gpu_name(printed) == wanted) return gpu.as_text();
  std::vector<std::string> alike;
  for (const std::string& gpu : library.names(PresetKind::gpu)) {
    if (bare_gpu_name(gpu) == wanted) return gpu;
    if (bare_gpu_name(gpu.substr(0, gpu.rfind('-'))) == wanted) alike.push_back(gpu);
  }
  return alike.size() == 1 ? alike.front() : "";
}

}  // namespace shardsim::input
