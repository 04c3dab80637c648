// The hardware as the engine sees it: numbers only.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/work.hpp"

namespace shardsim::cost {

/// One direction of anything that transfers share: a link, a NIC, host memory, cores, a disk.
enum class LinkId : std::uint32_t {};
/// Equal for ranks whose GPUs and hosts take the same times.
enum class DeviceKind : std::uint32_t {};
/// Equal for rank sets for which `Costs::plan` gives the same answers.
enum class Shape : std::uint32_t {};
/// A way of loading links, such as a ring or a tree.
enum class Pattern : std::uint8_t {};

struct Device {
  Bytes capacity = 0;
  Bytes context = 0;         ///< The CUDA context and loaded kernels.
  int queue_depth = 1024;    ///< Launches by which the host may lead a stream.
  Duration host_op{};        ///< One small Python operation.
  Duration event_op{};       ///< Recording or waiting for an event, on the host.
  Duration segment_alloc{};  ///< cudaMalloc, on the host.
  Duration segment_free{};   ///< cudaFree, after its device synchronisation.
};

struct RankPlace {
  DeviceKind kind{};
  int node = 0;
  double slowdown = 1;  ///< Multiplies the rank's kernel times.
};

struct HostLimits {
  std::optional<Bytes> memory, nvme;  ///< Unset: reported but not limited.
};

struct KernelTime {
  Duration launch{};  ///< On the host.
  Duration run{};     ///< On the GPU, alone.
};

/// The ranks first, first + stride, ... of a transfer: one for a copy or host work, sender and
/// receiver for a send (the stride may be negative), a communicator's members for a collective.
struct RankSet {
  int first = 0, stride = 1, size = 1;
};

/// A flow that advances at r loads the link with r x weight / weight_unit.
struct Load {
  LinkId link{};
  std::int64_t weight = 0;
  bool operator==(const Load&) const = default;
};
/// Takes some loads, whose links are numbered from `link_offset`.
using LoadSink = std::function<void(std::span<const Load> loads, std::size_t link_offset)>;
inline constexpr std::int64_t weight_unit = 1 << 16;

/// A transfer is one flow: `latency`, then `work` bytes at a max-min fair rate of at most `cap`.
struct Plan {
  Duration launch{};  ///< On the host.
  Duration latency{};
  Duration skew{};  ///< The part of `latency` in which members wait for the last to arrive.
  Bytes work = 0;
  Rate cap = 0;  ///< Positive.
  Pattern pattern{};
  /// Thousandths by which the members' kernels take longer while it is on their GPUs.
  int compute_drag = 0;
};

class Costs {
 public:
  virtual ~Costs() = default;

  [[nodiscard]] virtual RankPlace place(int rank) const = 0;
  [[nodiscard]] virtual Device device(DeviceKind kind) const = 0;
  [[nodiscard]] virtual HostLimits host(int node) const = 0;
  [[nodiscard]] virtual std::size_t link_count() const = 0;
  [[nodiscard]] virtual Rate link_rate(LinkId link) const = 0;

  [[nodiscard]] virtual KernelTime kernel(DeviceKind kind, const Kernel& kernel) const = 0;

  // These may fill caches, so each thread has its own Costs.
  virtual Shape shape(const RankSet& rank_set) = 0;
  virtual Plan plan(Shape shape, const Transfer& transfer) = 0;
  /// Gives the rank set's loads under `pattern`, node by node. A link may occur more than once.
  virtual void loads(const RankSet& rank_set, Pattern pattern, const LoadSink& out) = 0;
  /// Device memory outside the allocator that each member gives a communicator on first use.
  virtual Bytes communicator_bytes(Shape shape) = 0;
};

}  // namespace shardsim::cost
