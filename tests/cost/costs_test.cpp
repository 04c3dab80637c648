#include <cmath>
#include <map>
#include <set>

#include "sim/cost/bind.hpp"
#include "sim/cost/collectives.hpp"
#include "sim/cost/kernels.hpp"
#include "sim/topology/placement.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/clusters.hpp"

namespace shardsim::cost {
namespace {

using Kind = TransferKind;
constexpr Bytes large = 1024 * GiB;  // Latency is lost in it.

/// Links at their nominal rates, so that the expected figures can be derived by hand.
topology::Cluster ideal(const std::string& node, const std::string& rest = "") {
  return test::cluster_from_file(
      "node: {gpu: A100-SXM-80GB, cpu_cores: 10, memory_bandwidth: 100 GB/s, " + node + "}\n" +
      rest +
      "\nconstants: {pcie_efficiency: 1, nvlink_efficiency: 1, pcie_p2p_efficiency: 1, "
      "staged_efficiency: 1, send_ratio: 1, tree_ratio: 1, network_efficiency: 1, "
      "host_memory_efficiency: 1, nic_limit_gb_s: 1000, core_adam_gb_s: 4, pipeline_us: 0, "
      "collective_us: 5, ll_hop_us: 1, ll128_hop_us: 2, simple_hop_us: 3}");
}

constexpr double pcie4 = 16 * 2 * 128.0 / 130;
const char* const switched =
    "nvlink: switch, nic_gbps: 100, sockets: [{switches: [{count: 4, gpus: 1, nics: 1}]}]";

/// GB/s of the whole buffer.
double algorithm_rate(const topology::Cluster& cluster, const RankSet& rank_set, Kind kind) {
  return large / seconds_alone(*bind(cluster), rank_set, {kind, large}) / 1e9;
}

/// GB/s of each of several equal transfers that run at once.
double shared_rate(const topology::Cluster& cluster, const std::vector<RankSet>& rank_sets,
                   Kind kind) {
  const auto costs = bind(cluster);
  std::map<LinkId, double> sums;
  Plan plan;
  for (const RankSet& rank_set : rank_sets) {
    plan = costs->plan(costs->shape(rank_set), {kind, large});
    for (const auto& [link, weight] : link_weights(*costs, rank_set, plan.pattern))
      sums[link] += static_cast<double>(weight) / weight_unit;
  }
  auto rate = static_cast<double>(plan.cap);
  for (const auto& [link, sum] : sums)
    rate = std::min(rate, static_cast<double>(costs->link_rate(link)) / sum);
  return rate / 1e9 * large / static_cast<double>(plan.work);
}

Approx near(double value) { return Approx(value).epsilon(1e-3); }

Kernel matmul(Count m, Count n, Count k, Dtype dtype = Dtype::bf16) {
  return {.kind = KernelClass::matmul,
          .dtype = dtype,
          .flops = 2 * m * n * k,
          .bytes = size_of(dtype) * (m * k + k * n + m * n),
          .batch = 1,
          .m = m,
          .n = n,
          .k = k};
}

double tflops(const std::string& cluster, const Kernel& kernel) {
  return static_cast<double>(kernel.flops) / 1e12 /
         to_seconds(bind(test::cluster_of(cluster))->kernel({}, kernel).run);
}

}  // namespace

TEST_CASE("collectives on an NVSwitch reach the closed forms") {
  const topology::Cluster node = ideal(switched);
  CHECK(algorithm_rate(node, {0, 1, 4}, Kind::all_gather) == near(300.0 * 4 / 3));
  CHECK(algorithm_rate(node, {0, 1, 4}, Kind::reduce_scatter) == near(300.0 * 4 / 3));
  CHECK(algorithm_rate(node, {0, 1, 4}, Kind::all_reduce) == near(300.0 * 4 / 6));
  CHECK(algorithm_rate(node, {0, 1, 4}, Kind::all_to_all) == near(300.0 * 4 / 3));
  CHECK(algorithm_rate(node, {1, 2, 2}, Kind::broadcast) == near(300));
  CHECK(algorithm_rate(node, {3, -2, 2}, Kind::send) == near(300));
  CHECK(seconds_alone(*bind(node), {0, 1, 4}, {Kind::all_reduce, 4}) == near((5 + 6 * 1) * 1e-6));
  CHECK(seconds_alone(*bind(node), {2, 1, 1}, {Kind::all_reduce, large}) == 0);
}

TEST_CASE("between nodes a ring sums the NICs of its members") {
  const topology::Cluster cluster = ideal(switched, "nodes: 4");
  CHECK(algorithm_rate(cluster, {0, 1, 16}, Kind::all_gather) == near(4 * 12.5 * 16 / 15));
  CHECK(algorithm_rate(cluster, {0, 2, 8}, Kind::all_gather) == near(2 * 12.5 * 8 / 7));
  CHECK(algorithm_rate(cluster, {1, 4, 4}, Kind::all_gather) == near(12.5 * 4 / 3));
  CHECK(algorithm_rate(cluster, {0, 1, 16}, Kind::all_to_all) == near(12.5 * 16 / 12));
  CHECK(algorithm_rate(cluster, {0, 1, 16}, Kind::shift) == near(12.5));
  CHECK(algorithm_rate(cluster, {0, 4, 2}, Kind::send) == near(12.5));
  // Two nodes exchange the buffer once under a tree, and nearly twice under a ring.
  CHECK(algorithm_rate(cluster, {0, 1, 8}, Kind::all_reduce) == near(4 * 12.5));
}

TEST_CASE("groups that share a NIC share its rate") {
  const topology::Cluster cluster =
      ideal("nvlink: switch, nics: 1, nic_gbps: 80, sockets: [{gpus: 2}]", "nodes: 2");
  CHECK(shared_rate(cluster, {{0, 2, 2}}, Kind::all_reduce) == near(10));
  CHECK(shared_rate(cluster, {{0, 2, 2}, {1, 2, 2}}, Kind::all_reduce) == near(5));
}

TEST_CASE("an oversubscribed spine slows what crosses it in parallel, and not one ring") {
  const topology::Cluster cluster =
      ideal(switched, "nodes: 8\nnetwork: {rails: true, nodes_per_leaf: 4, oversubscription: 4}");
  CHECK(algorithm_rate(cluster, {0, 1, 32}, Kind::all_gather) == near(50.0 * 32 / 31));
  CHECK(shared_rate(cluster, {{0, 16, 2}, {4, 16, 2}, {8, 16, 2}, {12, 16, 2}}, Kind::send) ==
        near(12.5 / 4));
  CHECK(shared_rate(cluster, {{0, 4, 2}, {8, 4, 2}}, Kind::send) == near(12.5));
  // Each of a leaf's 16 ranks sends half of its buffer up links of 50 GB/s in all.
  CHECK(algorithm_rate(cluster, {0, 1, 32}, Kind::all_to_all) == near(50.0 / 8));
}

TEST_CASE("a degraded NIC holds back the whole ring") {
  const topology::Cluster cluster =
      ideal(switched, "nodes: 4\ndegraded: [{node: 2, link: nic, index: 0, factor: 0.25}]");
  CHECK(algorithm_rate(cluster, {0, 1, 16}, Kind::all_gather) == near(12.5 * 16 / 15));
  CHECK(algorithm_rate(cluster, {1, 4, 4}, Kind::all_gather) == near(12.5 * 4 / 3));
}

TEST_CASE("an NVLink domain acts as one node") {
  const topology::Cluster cluster = ideal(switched, "nodes: 4\nnetwork: {nvlink_domain: 2}");
  CHECK(algorithm_rate(cluster, {0, 1, 8}, Kind::all_gather) == near(300.0 * 8 / 7));
  CHECK(algorithm_rate(cluster, {0, 4, 2}, Kind::send) == near(300));
  CHECK(algorithm_rate(cluster, {0, 1, 16}, Kind::all_gather) == near(8 * 12.5 * 16 / 15));
}

TEST_CASE("rings use the direct NVLinks that lie on a cycle") {
  const topology::Cluster dgx = test::cluster_of("dgx-1");
  const double link = 25 * dgx.placement().range(0).constants.nvlink_efficiency;
  CHECK(algorithm_rate(dgx, {0, 1, 8}, Kind::broadcast) == Approx(6 * link).epsilon(0.01));
  CHECK(algorithm_rate(dgx, {0, 1, 4}, Kind::broadcast) == Approx(4 * link).epsilon(0.01));
  CHECK(algorithm_rate(dgx, {0, 1, 2}, Kind::broadcast) == Approx(link).epsilon(0.01));
  const topology::Cluster pairs =
      ideal("nvlink: pairs, socket_bandwidth: 20 GB/s, sockets: [{count: 2, gpus: 2}]");
  CHECK(algorithm_rate(pairs, {0, 1, 2}, Kind::broadcast) == near(300));
  CHECK(algorithm_rate(pairs, {0, 1, 4}, Kind::broadcast) == near(20));
}

TEST_CASE("without peer-to-peer, GPUs behind one switch share its uplink") {
  const std::string tree = "sockets: [{switches: [{gpus: 2}]}]";
  CHECK(algorithm_rate(ideal(tree), {0, 1, 2}, Kind::all_reduce) == near(pcie4));
  CHECK(algorithm_rate(ideal("p2p: false, " + tree), {0, 1, 2}, Kind::all_reduce) ==
        near(pcie4 / 2));
}

TEST_CASE("in-switch reduction sums but does not average") {
  const auto costs = bind(test::cluster_of("dgx-h100"));
  const Shape shape = costs->shape({0, 1, 8});
  CHECK(costs->plan(shape, {Kind::all_reduce, GiB}).pattern == pattern_of(Flow::nvls));
  CHECK(costs->plan(shape, {Kind::all_reduce, GiB, true}).pattern == pattern_of(Flow::ring));
  CHECK(costs->plan(shape, {Kind::all_gather, GiB}).compute_drag >
        costs->plan(shape, {Kind::all_gather, KiB}).compute_drag);
  CHECK(costs->communicator_bytes(shape) > 288 * MiB);
}

TEST_CASE("ranks share PCIe uplinks, host memory, cores and disks") {
  const topology::Cluster node =
      ideal("nvme: {read: 8 GB/s, write: 4 GB/s}, sockets: [{switches: [{count: 4, gpus: 2}]}]");
  CHECK(shared_rate(node, {{0}, {2}}, Kind::upload) == near(pcie4));
  CHECK(shared_rate(node, {{0}, {1}}, Kind::upload) == near(pcie4 / 2));
  CHECK(shared_rate(node, {{0}, {2}, {4}, {6}}, Kind::download) == near(100.0 / 4));
  CHECK(shared_rate(node, {{0}}, Kind::upload_pageable) < pcie4 / 2);
  // Each of the eight ranks has its share of the ten cores, even while the others are idle.
  CHECK(shared_rate(node, {{0}, {7}}, Kind::host_fused_adam) == near(10 * 4.0 / 8));
  CHECK(shared_rate(node, {{0}, {7}}, Kind::nvme_read) == near(4));
  CHECK(shared_rate(node, {{0}}, Kind::nvme_write) == near(4));
}

TEST_CASE("on uniform hardware, links of one kind carry one load") {
  const std::string machine =
      GENERATE("dgx-a100", "dgx-h100", "dgx-2", "aws-p4d", "aws-g5", "polaris", "gb200-nvl72");
  const topology::Cluster cluster = test::cluster_of("{nodes: 36, machine: " + machine + "}");
  const auto costs = bind(cluster);
  const std::vector<topology::Link>& links = cluster.placement().range(0).graph.links();
  for (const Flow flow : {Flow::ring, Flow::tree, Flow::exchange}) {
    std::map<topology::LinkKind, std::set<std::int64_t>> weights;
    for (const auto& [link, weight] :
         link_weights(*costs, {0, 1, cluster.world_size()}, pattern_of(flow)))
      weights[links[index(link) % links.size()].kind].insert(weight);
    INFO(machine << " " << index(flow));
    CHECK(weights.size() >= 2);
    for (const auto& [kind, values] : weights) CHECK(values.size() == 1);
  }
  CHECK(costs->shape({0, cluster.gpus_per_node(), 36}) ==
        costs->shape({1, cluster.gpus_per_node(), 36}));
  CHECK(costs->shape({0}) == costs->shape({cluster.world_size() - 1}));
}

TEST_CASE("matmuls lose efficiency as their shapes worsen") {
  const double best = tflops("dgx-a100", matmul(8192, 8192, 8192));
  CHECK(best > 0.7 * 312);
  CHECK(best < 312);
  CHECK(tflops("dgx-a100", matmul(512, 512, 512)) < best / 3);
  CHECK(tflops("dgx-a100", matmul(1, 8192, 8192)) < 2.039);  // One FLOP for each byte of weights.
  CHECK(tflops("dgx-a100", matmul(1536 + 8, 2304, 4096)) <
        tflops("dgx-a100", matmul(1536, 2304, 4096)));
  Kernel unaligned = matmul(8192, 8192, 8192);
  unaligned.aligned = false;
  CHECK(tflops("dgx-a100", unaligned) < 0.9 * best);
  CHECK(tflops("dgx-1", matmul(8192, 8192, 8192)) < 16);  // Volta has no bf16.
}

TEST_CASE("a memory-bound kernel takes its bytes over the bandwidth, and each launch its cost") {
  const topology::Cluster cluster = test::cluster_of(
      "{machine: dgx-a100, gpu: {base: A100-SXM-80GB, constants: {cache_mib: 0, gpu_spread: 0}}, "
      "stragglers: "
      "[{rank: 3, slowdown: 1.5}]}");
  const topology::Constants& constants = cluster.placement().range(0).constants;
  const auto costs = bind(cluster);
  const KernelTime time =
      costs->kernel({}, {.dispatch = Dispatch::autograd, .launches = 3, .bytes = 2'039'000'000});
  CHECK(to_seconds(time.run) ==
        near(1e-3 / constants.pointwise_efficiency + 3e-6 * constants.kernel_us));
  CHECK(to_seconds(time.launch) ==
        near(3e-6 * constants.autograd_launch_us * constants.host_slowdown));
  CHECK(costs->place(3).slowdown == 1.5);
  CHECK(costs->place(4).slowdown == 1);
}

TEST_CASE("half of a kernel as large as the cache is served by it") {
  const topology::Cluster cluster = test::cluster_of("dgx-a100");
  const topology::Constants& constants = cluster.placement().range(0).constants;
  const KernelModel model(cluster.placement().type(0).gpu, constants);
  const double uncached = 40.0 * MiB / 2039e9 / constants.pointwise_efficiency;
  CHECK(model.seconds({.bytes = 40 * MiB}) - 1e-6 * constants.kernel_us ==
        near(uncached * (1 + 1 / constants.cache_speedup) / 2));
}

TEST_CASE("a matmul is throttled by its GPU's draw against the power limit, and attention is not") {
  const topology::Cluster cluster = test::cluster_of("dgx-h100");
  const topology::Gpu& gpu = cluster.placement().type(0).gpu;
  const auto seconds = [&](KernelClass kind, double clock, double load, int ranks = 1) {
    topology::Constants constants = cluster.placement().range(0).constants;
    constants.sustained_clock = clock;
    constants.throttled_spread = 0.05;
    constants.power_limit_w = gpu.fp16 / 1e12 / constants.throttled_tflops_per_w / load;
    return KernelModel(gpu, constants, ranks)
        .seconds({.kind = kind, .dtype = Dtype::bf16, .flops = Count{1} << 60});
  };
  const double benchmark = seconds(KernelClass::matmul, 1, 1);
  CHECK(seconds(KernelClass::matmul, 0.64, 1) == near(benchmark / 0.64));
  CHECK(seconds(KernelClass::matmul, 0.64, 0.5) == near(benchmark / 0.8));
  CHECK(seconds(KernelClass::matmul, 1, 1, 8) ==
        near(benchmark * (1 + 0.05 * std::sqrt(2 * std::log(8)))));
  CHECK(seconds(KernelClass::attention, 0.64, 1, 8) == seconds(KernelClass::attention, 1, 1));
}

TEST_CASE("a strided kernel in the cache is limited by the SMs") {
  const topology::Cluster cluster = test::cluster_of("dgx-h100");
  const topology::Constants& constants = cluster.placement().range(0).constants;
  const KernelModel model(cluster.placement().type(0).gpu, constants);
  CHECK(model.seconds({.kind = KernelClass::strided, .bytes = 16'000'000}) -
            1e-6 * constants.kernel_us ==
        near(16e6 / (132 * constants.strided_sm_gb_s * 1e9)));
}

TEST_CASE("members wait for each other in a job's collective, and not in a benchmark's") {
  const topology::Cluster cluster = test::cluster_of("dgx-a100");
  const auto costs = bind(cluster);
  const auto skew = [&](Kind kind, int ranks) {
    return to_seconds(costs->plan(costs->shape({0, 1, ranks}), {kind, 4}).skew);
  };
  const double deviation = 1e-6 * cluster.placement().range(0).constants.skew_us;
  CHECK(skew(Kind::all_reduce, 8) == near(deviation * std::sqrt(2 * std::log(8))));
  CHECK(skew(Kind::send, 2) == 0);
  CHECK(seconds_alone(*costs, {0, 1, 8}, {Kind::all_reduce, 4}) < skew(Kind::all_reduce, 8));
}

}  // namespace shardsim::cost
