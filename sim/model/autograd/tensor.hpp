// A tensor without values. Handles count references to their storage as Python's do, so a C++
// variable keeps memory exactly as long as the Python variable that it stands for.
//
// Two habits keep the two alike. A C++ temporary lives to the end of its statement, so write one
// operator per statement (`x = relu(x);`). And C++ does not order the evaluation of arguments, so
// never compute two arguments of one call in place.
#pragma once

#include <utility>

#include "sim/model/autograd/shape.hpp"
#include "sim/model/tape.hpp"

namespace shardsim::model {

class Trace;

struct Storage {
  enum class Kind : std::uint8_t {
    recorded,  ///< The tape allocates and frees it.
    external,  ///< A weight, the batch, or a tensor that the caller frees.
    deferred   ///< Made while nothing was recorded; allocated if a recorded kernel reads it.
  };
  Trace* trace = nullptr;
  Bytes bytes = 0;
  const char* name = "";
  TensorId id = no<TensorId>;
  int references = 0;
  Kind kind = Kind::recorded;
  bool weight = false;  ///< A parameter, or a cast of one.
};

/// Called when the last reference goes.
void release(Storage* storage) noexcept;

class StorageRef {
 public:
  StorageRef() = default;
  explicit StorageRef(Storage* storage) : storage_(storage) {
    if (storage_ != nullptr) ++storage_->references;
  }
  StorageRef(const StorageRef& other) : StorageRef(other.storage_) {}
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef() {
    if (storage_ != nullptr && --storage_->references == 0) release(storage_);
  }

  [[nodiscard]] Storage* get() const { return storage_; }
  Storage* operator->() const { return storage_; }

 private:
  Storage* storage_ = nullptr;
};

/// A place in the autograd graph at which a gradient arrives.
enum class ValueId : std::uint32_t {};

/// The default one is Python's `None`; `x = {}` is `del x`.
struct Tensor {
  StorageRef storage;
  Shape shape, strides;
  Dtype dtype = Dtype::fp32;
  bool is_view = false;
  ValueId value = no<ValueId>;

  explicit operator bool() const { return storage.get() != nullptr; }
  [[nodiscard]] Trace& trace() const { return *storage->trace; }
  [[nodiscard]] bool requires_grad() const { return value != no<ValueId>; }
  [[nodiscard]] int rank() const { return shape.rank(); }
  [[nodiscard]] Count size(int dim) const { return shape[dim]; }
  [[nodiscard]] Count elements() const { return shape.elements(); }
  /// What a kernel reads: a broadcast dimension counts once.
  [[nodiscard]] Bytes bytes() const;
  [[nodiscard]] bool is_contiguous() const;
  /// Contiguous under some order of its dimensions.
  [[nodiscard]] bool is_dense() const;
};

/// Arguments by address, as in `{&x, &weight, &bias}`. `None` is skipped.
using Operands = std::initializer_list<const Tensor*>;

}  // namespace shardsim::model
