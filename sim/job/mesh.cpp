#include "sim/job/mesh.hpp"

#include <algorithm>
#include <numeric>

#include "sim/job/framework_spec.hpp"

namespace shardsim::job {

Mesh::Mesh(const Strategy& strategy, const Platform& platform)
    : world_(traits_of(strategy).ranks == Ranks::one_process ? 1 : platform.world_size),
      per_node_(platform.gpus_per_node),
      tp_(strategy.tp),
      cp_(strategy.cp),
      pp_(strategy.pp),
      ep_(strategy.ep),
      communicates_(traits_of(strategy).ranks == Ranks::cooperating),
      sharding_(strategy.sharding),
      shard_size_(strategy.shard_size) {}

MeshAxis Mesh::axis(model::Axis axis) const {
  if (axis == model::Axis::tensor) return {"tensor", 1, tp_};
  if (axis == model::Axis::context) return {"context", tp_, cp_};
  return {"expert", 1, ep_};
}

MeshAxis Mesh::data(bool expert) const {
  if (expert) return {"expert data", ep_, communicates_ ? stage_ranks() / ep_ : 1};
  return {"data", tp_, communicates_ ? stage_ranks() / tp_ : 1};
}

MeshAxis Mesh::shard(bool expert) const {
  MeshAxis axis = data(expert);
  if (sharding_ == Sharding::none) axis.size = 1;
  if (is_hybrid(sharding_)) {
    const int span = shard_size_ ? *shard_size_ * tp_ : per_node_;
    axis.size = std::gcd(axis.size, std::max(span / axis.stride, 1));
  }
  return axis;
}

MeshAxis Mesh::replicate(bool expert) const {
  const MeshAxis all = data(expert);
  const int shards = shard(expert).size;
  return {"replicate", all.stride * shards, all.size / shards};
}

}  // namespace shardsim::job
