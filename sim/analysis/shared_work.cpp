#include "sim/analysis/shared_work.hpp"

#include <algorithm>

#include "sim/cost/bind.hpp"

namespace shardsim::analysis {
namespace {

constexpr std::size_t most_kept = 8;

}  // namespace

model::Model SharedWork::model_of(const Scenario& scenario) {
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find_if(
      models_, [&](const model::Model& model) { return model.is_of(scenario); });
  if (known != models_.end()) {
    models_.splice(models_.begin(), models_, known);
    return known->keeping_tapes();
  }
  lock.unlock();
  model::Model model(scenario);
  lock.lock();
  if (models_.size() == most_kept) models_.pop_back();
  models_.push_front(model);
  return model;
}

engine::Result SharedWork::run(const program::Program& program, const topology::Cluster& cluster,
                               const engine::Options& options) {
  std::list<BoundCluster> own;
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find(clusters_, cluster, &BoundCluster::cluster);
  if (known != clusters_.end()) own.splice(own.begin(), clusters_, known);
  lock.unlock();
  if (own.empty()) own.push_back({cluster, cost::bind(cluster)});
  engine::Result result = engine::run(program, *own.front().costs, options, &own.front().routes);
  lock.lock();
  if (clusters_.size() == most_kept) clusters_.pop_back();
  clusters_.splice(clusters_.begin(), own);
  return result;
}

}  // namespace shardsim::analysis
