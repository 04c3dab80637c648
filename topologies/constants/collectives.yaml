# Collective constants, fitted to nccl-tests results published by aiconfigurator, DFCCL, ALCF, Vidur,
# AWS, Azure, Google Cloud, Oracle, CoreWeave and others. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  collective_us: 7.344
  send_us: 7.965
  ll_hop_us: 1.099
  pipeline_us: 11.81
  ll128_hop_us: 2.844
  simple_hop_us: 3.5
  pcie_hop_ratio: 1.26
  ll_ratio: 0.3956
  ll128_ratio: 0.4118
  nvls_us: 27.55
  pcie_p2p_efficiency: 0.8356
  staged_efficiency: 0.6283
  send_ratio: 0.8903
  tree_ratio: 0.7468
  nvlink_efficiency: 0.8337
architectures:
  ampere:
    collective_us: 9.491
    send_us: 10.25
    ll_hop_us: 0.927
    pipeline_us: 22.15
    nvlink_efficiency: 0.782
  blackwell:
    collective_us: 8.557
    send_us: 8.856
    ll_hop_us: 1.218
    pipeline_us: 13.54
    nvlink_efficiency: 0.7707
    nvls_ratio: 0.595
  hopper:
    collective_us: 5.376
    send_us: 6.035
    ll_hop_us: 0.7913
    pipeline_us: 10.61
    nvlink_efficiency: 0.8546
    nvls_ratio: 0.7981
  blackwell-rtx:
    collective_us: 4.278
    send_us: 5.448
    ll_hop_us: 1.102
    pipeline_us: 5.529
    nvlink_efficiency: 0.8337
  turing:
    collective_us: 8.543
    send_us: 10.73
    ll_hop_us: 1.163
    pipeline_us: 15.58
    nvlink_efficiency: 0.8337
  ampere-rtx:
    collective_us: 7.072
    send_us: 7.965
    ll_hop_us: 0.9585
    pipeline_us: 11.98
    nvlink_efficiency: 0.8337
  volta:
    collective_us: 10.56
    send_us: 7.965
    ll_hop_us: 1.099
    pipeline_us: 13.22
    nvlink_efficiency: 0.9425
  ada:
    collective_us: 7.17
    send_us: 7.965
    ll_hop_us: 1.863
    pipeline_us: 8.848
    nvlink_efficiency: 0.8337
networks:
  ethernet:
    network_efficiency: 0.9169
    network_hop_us: 20.6
    network_step_us: 3.88
    network_peer_us: 10.56
    network_simple_ratio: 6.853
    network_ll_ratio: 0.1582
  efa:
    network_efficiency: 0.8814
    network_hop_us: 61.44
    network_step_us: 1.4
    network_peer_us: 6
    network_simple_ratio: 3.229
    network_ll_ratio: 0.1443
  infiniband:
    network_efficiency: 0.9459
    network_hop_us: 8.95
    network_step_us: 1.295
    network_peer_us: 2.852
    network_simple_ratio: 2.524
    network_ll_ratio: 0.095
    network_ll128_ratio: 0.7101
  roce:
    network_efficiency: 0.9185
    network_hop_us: 9.742
    network_step_us: 3.112
    network_peer_us: 3
    network_simple_ratio: 2.476
    network_ll_ratio: 0.1192
    network_ll128_ratio: 0.7778
  slingshot:
    network_efficiency: 0.8142
    network_hop_us: 17.82
    network_step_us: 4.644
    network_peer_us: 11.17
    network_simple_ratio: 4.812
    network_ll_ratio: 0.06505
