// The programs of a graph file, as they are played. docs/tracing.md describes each step.
//
// A program numbers its own storages, which are memory, and its own values, which are the places in
// the autograd graph at which gradients arrive. A view is neither, and so has no step.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "sim/base/work.hpp"

namespace shardsim::model::traced {

/// The sum of `terms` times 1, B, S, BS, SS and BSS, where S is first rounded up to `multiple`.
struct Formula {
  Count multiple = 1;
  std::array<double, 6> terms{};
};

/// Here and in the steps, `Dtype::bf16` stands for the job's 16-bit type.
struct KernelRow {
  const char* name = "";
  std::optional<KernelClass> kind;  ///< None for an allocation alone.
  Dtype dtype = Dtype::fp32;
  float useful = 1;
  bool aligned = true;
  Formula launches, bytes, flops, workspace;
  std::array<Formula, 4> shape;  ///< batch, m, n, k
};

using Numbers = std::vector<int>;

/// Storages and values, by their numbers.
struct Slots {
  Numbers storages, values;
};

struct Launch {
  const KernelRow* kernel = nullptr;
  std::vector<std::pair<int, const Formula*>> made;  ///< Storages, with their bytes.
  Numbers needed_by;  ///< In backward, the node's inputs whose gradients need it; none means all.
};
struct Free {
  int storage = 0;
};
struct Give {
  int input = 0, storage = 0;
  bool is_view = false;
};

/// Its storages are the gradients of the node's outputs, then the saved tensors, then its own.
struct NodeBackward {
  std::vector<Numbers> saved_for;  ///< For each saved tensor, as `Launch::needed_by`.
  std::vector<std::variant<Launch, Free, Give>> steps;
  int storages = 0, inputs = 0;  ///< As many as its steps name.
};

struct AutogradNode {
  struct Result {
    int value = 0;
    const Formula* elements = nullptr;  ///< Null if no gradient arrives.
    Dtype dtype = Dtype::fp32;
  };
  const NodeBackward* backward = nullptr;
  Numbers inputs, saved;
  std::vector<Result> results;
};

struct LinearCall {
  int module = 0;
  int storage = 0, value = 0, result_storage = 0, result_value = 0;
  const Formula* rows = nullptr;
  Dtype dtype = Dtype::fp32;
  bool autocast = false, grad = false;
};

struct Program;

struct BlockCall {
  int module = 0;
  const Program* program = nullptr;
  Slots arguments, results;
};

struct BatchInput {
  const Formula* bytes = nullptr;
};
struct Enter {
  int module = 0;
};
struct Exit {};
struct Sync {};
struct ReadParameter {
  int value = 0, parameter = 0;
};
struct CachedCast {
  int storage = 0, value = 0;
};
struct Embedded {
  int storage = 0, value = 0;
};

using Step = std::variant<Launch, Free, AutogradNode, LinearCall, BlockCall, BatchInput, Enter,
                          Exit, Sync, ReadParameter, CachedCast, Embedded>;

/// A block's program counts modules and parameters from the block's first.
struct Program {
  Slots taken, returned;
  std::vector<Step> steps;
  int storages = 0, values = 0;
  Count work = 0;  ///< What playing it costs, in words read and slots cleared.
};

}  // namespace shardsim::model::traced
