#include "sim/topology/gpu.hpp"

#include <algorithm>

#include "sim/topology/constants.hpp"
#include "sim/topology/fields.hpp"

namespace shardsim::topology {
namespace {

void read_peaks(const Value& tflops, Gpu& gpu) {
  tflops.allow_only({"fp32", "tf32", "fp16", "bf16", "fp8"});
  const auto read = [&](std::string_view key, double& peak) {
    if (const Value* value = tflops.find(key)) peak = value->as_real(0.01, 1e6) * 1e12;
  };
  read("fp32", gpu.fp32);
  read("tf32", gpu.tf32);
  read("fp16", gpu.fp16);
  read("bf16", gpu.bf16);
  read("fp8", gpu.fp8);
}

void read_nvlink(const Value& nvlink, Gpu& gpu) {
  nvlink.allow_only({"bandwidth", "links", "bridge"});
  gpu.nvlink = checked_rate(nvlink.at("bandwidth"));
  read_count(nvlink, "links", 1, 256, gpu.nvlink_links);
  read_flag(nvlink, "bridge", gpu.nvlink_bridge);
}

Gpu read_base(const Value& name, const Library& library) {
  const auto document = library.preset(PresetKind::gpu, name.as_text());
  if (!document) {
    throw InputError(name.where(), "'{}' is not in the GPU catalogue; `shardsim list` shows it",
                     name.as_text());
  }
  Gpu gpu = read_gpu(*document, library);
  if (gpu.base.empty()) gpu.base = gpu.name;
  gpu.name += " variant";
  return gpu;
}

}  // namespace

std::string Gpu::typical_machine() const {
  if (!typical_node.empty()) return typical_node;
  return fmt::format("pcie{}-server", std::clamp(pcie_generation, 3, 5));
}

Dtype Gpu::arithmetic(Dtype dtype) const {
  switch (dtype) {
    case Dtype::fp8:
    case Dtype::int8:
      if (fp8 > 0) return Dtype::fp8;
      return arithmetic(bf16 > 0 ? Dtype::bf16 : Dtype::fp16);
    case Dtype::bf16:
      return bf16 > 0 ? dtype : Dtype::fp32;
    case Dtype::fp16:
      return fp16 > 0 ? dtype : Dtype::fp32;
    case Dtype::tf32:
      return tf32 > 0 ? dtype : Dtype::fp32;
    default:
      return Dtype::fp32;
  }
}

double Gpu::peak_flops(Dtype dtype) const {
  switch (arithmetic(dtype)) {
    case Dtype::fp8:
      return fp8;
    case Dtype::bf16:
      return bf16;
    case Dtype::fp16:
      return fp16;
    case Dtype::tf32:
      return tf32;
    default:
      return fp32;
  }
}

Gpu read_gpu(const Value& document, const Library& library) {
  document.allow_only({"version", "name", "description", "base", "architecture", "typical_node",
                       "memory", "memory_bandwidth", "sms", "tflops", "pcie_generation", "pcie_p2p",
                       "host_link", "nvlink", "constants", "warning"});
  check_version(document);
  Gpu gpu;
  if (const Value* base = document.find("base")) {
    gpu = read_base(*base, library);
  } else {
    for (const char* key : {"architecture", "memory", "memory_bandwidth", "sms"}) {
      static_cast<void>(document.at(key));
    }
    static_cast<void>(document.at("tflops").at("fp32"));
  }
  gpu.document = document;
  if (const Value* name = document.find("name")) gpu.name = name->as_text();
  if (const Value* node = document.find("typical_node")) gpu.typical_node = node->as_text();
  if (const Value* name = document.find("architecture")) {
    gpu.architecture = read_architecture(*name, library);
  }
  if (const Value* text = document.find("warning")) gpu.warning = text->as_text();
  read_bytes(document, "memory", gpu.memory);
  read_rate(document, "memory_bandwidth", gpu.memory_bandwidth);
  read_count(document, "sms", 1, 100'000, gpu.sms);
  if (const Value* tflops = document.find("tflops")) read_peaks(*tflops, gpu);
  read_count(document, "pcie_generation", 1, 7, gpu.pcie_generation);
  read_flag(document, "pcie_p2p", gpu.pcie_p2p);
  read_rate(document, "host_link", gpu.host_link);
  if (const Value* nvlink = document.find("nvlink")) read_nvlink(*nvlink, gpu);
  if (const Value* constants = document.find("constants")) gpu.constants = *constants;
  return gpu;
}

}  // namespace shardsim::topology
