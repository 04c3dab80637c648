#include <algorithm>

#include "sim/topology/placement.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/clusters.hpp"

namespace shardsim::topology {
namespace {

using test::cluster_from_file;
using test::cluster_of;

/// The kinds of link on a route, sorted.
std::string kinds(const Cluster& cluster, const Route& route) {
  std::vector<std::string_view> names;
  names.reserve(route.links.size());
  for (const int link : route.links) {
    names.push_back(name_of(cluster.placement().range(0).graph.links()[link].kind));
  }
  std::sort(names.begin(), names.end());
  std::string text;
  for (const std::string_view name : names) text.append(text.empty() ? "" : " ").append(name);
  return text;
}

std::string between(const std::string& settings, int from, int to) {
  const Cluster cluster = cluster_of(settings);
  return kinds(cluster, cluster.placement().range(0).graph.between(from, to));
}

std::string warnings(const std::string& settings) {
  const Cluster cluster = cluster_of(settings);
  std::string text;
  for (const std::string& warning : cluster.warnings()) text += warning + "\n";
  return text;
}

std::vector<Rate> rates(const Cluster& cluster) {
  std::vector<Rate> all(cluster.placement().link_count());
  for (std::size_t link = 0; link < all.size(); ++link)
    all[link] = cluster.placement().link_rate(link);
  return all;
}

std::string node_with(const std::string& keys) {
  return "{gpu: A100-SXM-80GB, cpu_cores: 8, memory_bandwidth: 100 GB/s, " + keys + "}";
}

}  // namespace

TEST_CASE("every machine and GPU builds, and its filled settings build the same links") {
  const Library& library = input::standard_library();
  std::vector<std::string> all{
      "{gpu: V100-SXM2-16GB, gpus_per_node: 4, nodes: 2, network: {gbps_per_node: 100}}",
      "{gpu: RTX3090-24GB, gpus_per_node: 4, intra_node: nvlink}", "{gpu: RTX4090-24GB, p2p: true}",
      "{gpu: H100-SXM-80GB, nodes: 2, network: {kind: ethernet}}",
      "{gpu: B200-180GB, nodes: 2, network: {kind: nvlink}}"};
  for (const std::string& name : library.names(PresetKind::topology))
    all.push_back("{nodes: 2, machine: " + name + "}");
  for (const std::string& name : library.names(PresetKind::gpu))
    all.push_back("{nodes: 2, gpu: " + name + "}");
  CHECK(all.size() > 60);
  for (const std::string& settings : all) {
    INFO(settings);
    const Cluster cluster = cluster_of(settings);
    Scenario again;
    again.cluster = cluster.settings();
    const Cluster twin(again, library);
    CHECK(rates(twin) == rates(cluster));
    if (cluster.gpus_per_node() < 4) continue;
    CHECK(twin.placement().range(0).graph.between(0, 3).links ==
          cluster.placement().range(0).graph.between(0, 3).links);
  }
}

TEST_CASE("the constants file defines every constant") {
  const Value all = input::standard_library().preset(PresetKind::constants, "base")->at("all");
  for (const ConstantField& field : constant_fields()) CHECK(all.find(field.name) != nullptr);
}

TEST_CASE("counts follow from nodes or from the world size") {
  CHECK(cluster_of("{machine: dgx-h100, nodes: 4}").describe() ==
        "32 x H100-SXM-80GB (4 nodes, infiniband 3200 Gb/s)");
  CHECK(cluster_of("{machine: dgx-a100, world_size: 64}").nodes() == 8);
  CHECK(cluster_of("{machine: dgx-a100, world_size: 2}").gpus_per_node() == 2);
  CHECK(cluster_of("{gpu: L4-24GB, gpus_per_node: 10, nodes: 3}").world_size() == 30);
  CHECK(cluster_of("dgx-a100").peak_flops(Dtype::bf16) == Approx(8 * 312e12));
  CHECK_THROWS_WITH(cluster_of("{machine: dgx-a100, world_size: 8, nodes: 2}"),
                    mentions("only one"));
  CHECK_THROWS_WITH(cluster_of("{machine: dgx-a100, stragglers: [{rank: 8, slowdown: 2}]}"),
                    mentions("ranks 0 to 7"));
}

TEST_CASE("only a named machine or a given size limits host memory") {
  CHECK(cluster_of("dgx-a100").placement().type(0).host_memory == 2048 * GiB);
  CHECK_FALSE(cluster_of("{gpu: A100-SXM-80GB}").placement().type(0).host_memory);
  CHECK(cluster_of("{gpu: A100-SXM-80GB, host_memory: 90 GiB}").placement().type(0).host_memory ==
        90 * GiB);
}

TEST_CASE("routes follow NCCL's order of transports") {
  CHECK(between("dgx-a100", 0, 7) == "nvlink nvlink");
  CHECK(between("dgx-1", 0, 4) == "nvlink");
  CHECK(between("dgx-1", 0, 5) == "nvlink nvlink");  // Through another GPU.
  CHECK(between("supermicro-4028gr", 0, 1) == "gpu gpu");
  CHECK(between("supermicro-4028gr", 0, 2) == "gpu gpu memory memory switch switch");
  CHECK(between("supermicro-4028gr", 0, 4) == "gpu gpu memory memory socket socket switch switch");
  CHECK(between("{machine: dgx-a100, p2p: false}", 0, 1) == "gpu gpu memory memory switch switch");
  CHECK(between("{gpu: RTX4090-24GB}", 0, 1) == "gpu gpu memory memory");
  CHECK(between("{gpu: RTX4090-24GB, p2p: true}", 0, 1) == "gpu gpu");
}

TEST_CASE("a NIC beside the GPU is reached directly, and TCP goes through host memory") {
  const Cluster dgx = cluster_of("{machine: dgx-a100, nodes: 2}");
  CHECK(dgx.placement().range(0).graph.nearest_nics(2) == std::vector{2, 3});
  CHECK(kinds(dgx, dgx.placement().range(0).graph.gpu_to_nic(2, 2, Direction::out)) == "gpu nic");
  const Cluster tcp = cluster_of("{machine: dgx-a100, nodes: 2, network: {kind: ethernet}}");
  CHECK(kinds(tcp, tcp.placement().range(0).graph.gpu_to_nic(7, 0, Direction::in)) ==
        "gpu memory memory nic switch");
}

TEST_CASE("a missing precision, borrowed efficiencies and assumed disks are warned about") {
  CHECK_THAT(warnings("dgx-1"), mentions("no bf16"));
  CHECK_THAT(warnings("dgx-a100\nworkload: {precision: fp8-mixed}"), mentions("no FP8"));
  CHECK_THAT(warnings("{gpu: P100-PCIe-16GB}"), mentions("those of the pascal architecture"));
  CHECK_THAT(warnings("{gpu: A800-SXM-80GB}"), mentions("those of A100-SXM-80GB"));
  CHECK_THAT(warnings("{gpu: L4-24GB}\nstrategy: {framework: deepspeed, zero_stage: 3, offload: "
                      "{params: nvme}}"),
             mentions("set cluster.nvme"));
  CHECK(warnings("dgx-h100").empty());
}

TEST_CASE("users define their own GPUs") {
  const Cluster variant = cluster_of("{gpu: {name: mine, base: H100-SXM-80GB, memory: 40 GiB}}");
  CHECK(variant.placement().type(0).gpu.memory == 40 * GiB);
  CHECK(variant.peak_flops(Dtype::bf16) == Approx(8 * 989e12));
  const std::string own =
      "{gpus_per_node: 1, gpu: {architecture: ada, memory: 8 GiB, sms: 24, tflops: {fp32: 15}";
  CHECK(cluster_of(own + ", memory_bandwidth: 272 GB/s}}").peak_flops(Dtype::bf16) ==
        Approx(15e12));
  CHECK_THROWS_WITH(cluster_of(own + "}}"), mentions("memory_bandwidth"));
}

TEST_CASE("node types follow one another") {
  const std::string nic = "nics: 1, nic_gbps: 100, ";
  const Cluster cluster =
      cluster_from_file("node_types: [" + node_with(nic + "count: 2, sockets: [{gpus: 4}]") + ", " +
                        node_with(nic + "count: 3, sockets: [{gpus: 2}]") + "]");
  CHECK(cluster.world_size() == 14);
  const Seat seat = cluster.placement().seat(11);
  CHECK(std::vector{seat.type, seat.node, seat.gpu} == std::vector{1, 3, 1});
}

TEST_CASE("a degraded link slows both of its directions and nothing else") {
  const std::string text =
      "nodes: 3\nnode: " + node_with("nic_gbps: 100, sockets: [{gpus: 2, nics: 2}]");
  const std::vector<Rate> healthy = rates(cluster_from_file(text));
  const std::vector<Rate> degraded =
      rates(cluster_from_file(text + "\ndegraded: [{node: 1, link: nic, index: 1, factor: 0.5}]"));
  int changed = 0;
  for (std::size_t link = 0; link < healthy.size(); ++link) {
    if (healthy[link] == degraded[link]) continue;
    ++changed;
    CHECK(link / (healthy.size() / 3) == 1);
    CHECK(degraded[link] == Approx(healthy[link] / 2.0));
  }
  CHECK(changed == 2);
}

TEST_CASE("bad topologies are refused with their place") {
  const auto refuses = [](const std::string& text, const std::string& message) {
    CHECK_THROWS_WITH(cluster_from_file(text), mentions(message));
  };
  const std::string plain = "node: " + node_with("sockets: [{gpus: 2}]");
  refuses(plain + "\nnodes: 2", "disconnected");
  refuses(plain + "\nnetwrk: {}", "machine.yaml:2");
  refuses(plain + "\nversion: 2", "newer");
  refuses(plain + "\nconstants: {kernel_usec: 3}", "kernel_us");
  refuses(plain + "\ndegraded: [{node: 0, link: gpu, index: 2, factor: 0.5}]", "no gpu link 2");
  refuses(plain + "\nnetwork: {oversubscription: 2}", "nodes_per_leaf");
  refuses("node: " + node_with("sockets: [{gpus: [0, 2]}]"), "GPU 1 is on no socket");
  refuses("node: " + node_with("sockets: [{gpus: [0]}, {gpus: [0]}]"), "attached twice");
  refuses("node: " + node_with("sockets: [{gpus: 2}], nvlink: [[0, 1, 13]]"), "more than its 12");
  refuses("node: " + node_with("sockets: [{count: 200, gpus: 1}]"), "at most 64");
  CHECK_THROWS_WITH(cluster_of("{gpu: L4-24GB, intra_node: nvswitch}"), mentions("no NVLink"));
}

}  // namespace shardsim::topology
