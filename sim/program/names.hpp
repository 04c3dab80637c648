// What dumps, summaries and files call the enumerations of a program.
#pragma once

#include <array>
#include <string>

#include "sim/program/program.hpp"

namespace shardsim {

constexpr const char* name_of(Category category) {
  constexpr std::array<const char*, category_count> names{
      "parameters", "gradients", "optimizer", "activations", "gathered", "buffers", "workspace"};
  return names[index(category)];
}

constexpr const char* name_of(Phase phase) {
  constexpr std::array<const char*, phase_count> names{
      "init", "forward", "backward", "optimizer", "eval", "checkpoint", "generate", "score"};
  return names[index(phase)];
}

constexpr const char* name_of(Owner owner) {
  constexpr std::array<const char*, owner_count> names{"policy", "reference", "teacher",
                                                       "inference_engine"};
  return names[index(owner)];
}

constexpr const char* name_of(TransferKind kind) {
  constexpr std::array names{"all_reduce",
                             "all_gather",
                             "reduce_scatter",
                             "broadcast",
                             "all_to_all",
                             "shift",
                             "send",
                             "upload",
                             "download",
                             "upload_pageable",
                             "download_pageable",
                             "nvme_read",
                             "nvme_write",
                             "host_stream",
                             "host_fused_adam"};
  static_assert(names.size() == index(TransferKind::host_fused_adam) + 1);
  return names[index(kind)];
}

constexpr const char* name_of(KernelClass kind) {
  constexpr std::array names{"matmul",    "convolution", "attention", "attention_backward",
                             "pointwise", "strided",     "reduction", "optimizer"};
  static_assert(names.size() == index(KernelClass::optimizer) + 1);
  return names[index(kind)];
}

namespace program {

constexpr const char* name_of(Stream stream) {
  constexpr std::array names{
      "compute",    "stage",     "gather",        "reduce",       "replicate",        "model",
      "copy",       "send_next", "send_previous", "receive_next", "receive_previous", "disk_read",
      "disk_write", "host"};
  static_assert(names.size() == stream_count);
  return names[index(stream)];
}

/// "model.layers.3.mlp"; empty for no scope.
inline std::string scope_of(const Program& program, Label label) {
  return label.scope == no<ScopeId> ? std::string() : program.scopes[index(label.scope)];
}

/// "model.layers.12.mlp" as "model.layers.*.mlp".
inline std::string without_numbers(const std::string& scope) {
  std::string pattern;
  for (std::size_t at = 0; at < scope.size();) {
    const std::size_t end = std::min(scope.find('.', at), scope.size());
    const bool number = end > at && scope.find_first_not_of("0123456789", at) >= end;
    pattern += number ? "*" : scope.substr(at, end - at);
    if (end < scope.size()) pattern += '.';
    at = end + 1;
  }
  return pattern;
}

/// "model.layers.3.mlp gate"
inline std::string text_of(const Program& program, Label label) {
  const std::string scope = scope_of(program, label);
  return scope.empty() ? label.name : scope + " " + label.name;
}

}  // namespace program
}  // namespace shardsim
