// The counting device: a PrivateUse1 backend whose memory is untouched anonymous pages, with
// counting allocators for it, for pinned memory and for the host. environments.py compiles this
// file against each release of PyTorch. The operators' kernels are in operators.py.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <sys/mman.h>
#include <torch/library.h>

namespace {

constexpr auto device_type = c10::DeviceType::PrivateUse1;
constexpr std::size_t gpu_rounding = 512;         // CUDA's caching allocator rounds to this.
constexpr std::size_t smallest_mapped = 1 << 18;  // Smaller blocks come from malloc.
constexpr std::size_t alignment = 64;

/// These mirror `Counter` in device.py. `pinned_held` is what the pinned allocator has taken from
/// the system, and `host` is that plus `pageable`. `scratch` is the emulation's own memory.
enum Counter { gpu, pageable, pinned, pinned_held, host, scratch, counters };

using Observer = void (*)(int counter, std::int64_t bytes, void* address);

struct Block {
  std::size_t bytes;
  Counter space;
};

struct Ledger {
  std::mutex mutex;
  std::array<std::int64_t, counters> live{};
  std::array<std::int64_t, counters> peak{};
  std::map<const char*, Block> blocks;
  std::map<std::size_t, int> cached_pinned;  // Free pinned blocks of each size.
  Observer observer = nullptr;
  bool emulating = false;

  void add(Counter counter, std::int64_t bytes) {
    live[counter] += bytes;
    peak[counter] = std::max(peak[counter], live[counter]);
  }

  /// Counts an allocation (`sign` 1) or a release (-1), and returns the signed bytes.
  std::int64_t count(Block block, int sign) {
    const std::size_t unit = block.space == gpu ? gpu_rounding : 1;
    const std::int64_t bytes = sign * std::int64_t((block.bytes + unit - 1) / unit * unit);
    add(block.space, bytes);
    if (block.space == pageable) add(host, bytes);
    if (block.space == pinned) count_pinned_block(std::bit_ceil(block.bytes), sign);
    return bytes;
  }

  /// CachingHostAllocator rounds a block up to a power of two, and keeps it once it is freed.
  void count_pinned_block(std::size_t bytes, int sign) {
    if (sign < 0 || cached_pinned[bytes] > 0) {
      cached_pinned[bytes] -= sign;
      return;
    }
    add(pinned_held, std::int64_t(bytes));
    add(host, std::int64_t(bytes));
  }

  void report(Counter space, std::int64_t bytes, void* address) const {
    if (observer != nullptr && space != scratch) observer(space, bytes, address);
  }
};

Ledger& ledger = *new Ledger;  // Tensors are still being freed while static objects are destroyed.

void release(void* address) {
  if (address == nullptr) return;
  std::unique_lock lock(ledger.mutex);
  const Block block = ledger.blocks.extract(static_cast<char*>(address)).mapped();
  const std::int64_t bytes = ledger.count(block, -1);
  lock.unlock();
  ledger.report(block.space, bytes, address);
  if (block.bytes >= smallest_mapped) {
    munmap(address, block.bytes);
  } else {
    std::free(address);
  }
}

/// Returns memory that reads as zeros. A large block takes no RAM until something writes to it.
void* zeroed_memory(std::size_t bytes) {
  if (bytes < smallest_mapped) {
    void* address = std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
    std::fill_n(static_cast<char*>(address), bytes, 0);
    return address;
  }
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  TORCH_CHECK(address != MAP_FAILED, "cannot map ", bytes, " bytes of address space");
  return address;
}

class CountingAllocator final : public c10::Allocator {
 public:
  explicit CountingAllocator(Counter space) : space_(space) {}

  c10::DataPtr allocate(std::size_t size) override {
    const c10::Device device = space_ == gpu ? c10::Device(device_type, 0) : c10::Device(c10::kCPU);
    if (size == 0) return {nullptr, nullptr, release, device};
    void* address = zeroed_memory(size);
    std::unique_lock lock(ledger.mutex);
    const Block block{size, space_ == pageable && ledger.emulating ? scratch : space_};
    ledger.blocks[static_cast<char*>(address)] = block;
    const std::int64_t bytes = ledger.count(block, 1);
    lock.unlock();
    ledger.report(block.space, bytes, address);
    return {address, address, release, device};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  Counter space_;
};

auto* const gpu_allocator = new CountingAllocator(gpu);
auto* const pageable_allocator = new CountingAllocator(pageable);
auto* const pinned_allocator = new CountingAllocator(pinned);

void resize_storage(const c10::Storage& storage, std::size_t bytes) {
  storage.set_data_ptr_noswap(gpu_allocator->allocate(bytes));
  storage.set_nbytes(bytes);
}

struct Hooks final : at::PrivateUse1HooksInterface {
  // Older releases lack these two, so they are not marked `override`.
  bool isBuilt() const { return true; }      // NOLINT(modernize-use-override)
  bool isAvailable() const { return true; }  // NOLINT(modernize-use-override)

  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator; }

  bool isPinnedPtr(const void* pointer) const override {
    const auto* address = static_cast<const char*>(pointer);
    const std::lock_guard lock(ledger.mutex);
    const auto after = ledger.blocks.upper_bound(address);
    if (after == ledger.blocks.begin()) return false;
    const auto& [start, block] = *std::prev(after);
    return block.space == pinned && address < start + block.bytes;
  }

  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(storage, bytes);
  }
};

/// One device with one stream, on which all work has already finished.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  using Device = c10::Device;
  using Stream = c10::Stream;

  c10::DeviceType type() const override { return device_type; }
  Device getDevice() const override { return {device_type, 0}; }
  Device exchangeDevice(Device) const override { return getDevice(); }
  void setDevice(Device) const override {}
  void uncheckedSetDevice(Device) const noexcept override {}
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  // NOLINTNEXTLINE(modernize-use-override): older releases lack it.
  void synchronizeDevice(c10::DeviceIndex) const {}

  Stream getStream(Device) const noexcept override { return Stream(Stream::DEFAULT, getDevice()); }
  Stream getDefaultStream(Device device) const override { return getStream(device); }
  Stream getNewStream(Device device, int) const override { return getStream(device); }
  Stream exchangeStream(Stream stream) const noexcept override { return stream; }
  bool queryStream(const Stream&) const override { return true; }
  void synchronizeStream(const Stream&) const override {}

  void record(void**, const Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void destroyEvent(void*, c10::DeviceIndex) const noexcept override {}
  void synchronizeEvent(void*) const override {}
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

const c10::DispatchKeySet dispatch_keys(c10::DispatchKey::PrivateUse1);

at::Tensor empty_tensor(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype,
                        std::optional<c10::Layout>, std::optional<c10::Device>, std::optional<bool>,
                        std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(size, gpu_allocator, dispatch_keys, c10::dtype_or_default(dtype),
                                   format);
}

at::Tensor empty_strided_tensor(c10::IntArrayRef size, c10::IntArrayRef stride,
                                std::optional<c10::ScalarType> dtype, std::optional<c10::Layout>,
                                std::optional<c10::Device>, std::optional<bool>) {
  return at::detail::empty_strided_generic(size, stride, gpu_allocator, dispatch_keys,
                                           c10::dtype_or_default(dtype));
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): this is aten::resize_'s signature.
const at::Tensor& resize_tensor(const at::Tensor& tensor, c10::IntArrayRef size,
                                std::optional<c10::MemoryFormat>) {
  if (tensor.sizes() == size) return tensor;
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  const std::size_t bytes = (tensor.numel() + tensor.storage_offset()) * tensor.itemsize();
  if (bytes > tensor.storage().nbytes()) resize_storage(tensor.storage(), bytes);
  return tensor;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

at::Tensor& set_storage(at::Tensor& tensor, c10::Storage storage, std::int64_t offset,
                        c10::IntArrayRef size, c10::IntArrayRef stride) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_storage_keep_dtype(std::move(storage));
  if (stride.size() == size.size()) {
    impl.set_sizes_and_strides(size, stride);
  } else {
    impl.set_sizes_contiguous(size);
  }
  impl.set_storage_offset(offset);
  return tensor;
}

/// A CPU tensor over the same memory, on which the CPU's kernels can compute.
at::Tensor host_view(const at::Tensor& tensor) {
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       at::TensorOptions().dtype(tensor.dtype()));
}

TORCH_LIBRARY(counting, library) {
  library.def("host_view(Tensor tensor) -> Tensor");
  library.impl("host_view", c10::DispatchKey::PrivateUse1, host_view);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty_tensor);
  library.impl("empty_strided", empty_strided_tensor);
  library.impl("resize_", resize_tensor);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);
  library.impl("is_set_to", at::native::is_set_to);
  library.impl("set_.source_Tensor", at::native::set_tensor_);
  library.impl("set_.source_Storage",
               static_cast<at::Tensor& (*)(at::Tensor&, c10::Storage)>(at::native::set_));
  library.impl("set_.source_Storage_storage_offset", set_storage);
}

}  // namespace

// Autocast gets CUDA's lists of operators, and its cache of cast weights, from autocast_mode.h.
// The header's macros expect these namespaces, and a library named `m`.
namespace at::autocast {
namespace {

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define TO_16_BITS(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define TO_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define RESULT_IN_FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define TO_WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(TO_16_BITS)
  AT_FORALL_FP32(TO_FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(RESULT_IN_FP32)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(TO_WIDEST)
}

}  // namespace
}  // namespace at::autocast

extern "C" {

void counting_install() {
  c10::SetAllocator(device_type, gpu_allocator);
  c10::SetCPUAllocator(pageable_allocator, /*priority=*/100);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

std::int64_t counting_live(int counter) { return ledger.live.at(counter); }

/// Returns the peak since the last call.
std::int64_t counting_take_peak(int counter) {
  return std::exchange(ledger.peak.at(counter), ledger.live.at(counter));
}

void counting_observe(Observer observer) { ledger.observer = observer; }

/// While this is on, pageable allocations are not counted. Returns the previous setting.
int counting_emulate(int on) { return std::exchange(ledger.emulating, on != 0); }

}  // extern "C"
