# Collective constants, fitted to nccl-tests results published by aiconfigurator, DFCCL, ALCF, Vidur,
# AWS, Azure, Google Cloud, Oracle, CoreWeave and others. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  collective_us: 7.473
  send_us: 7.988
  ll_hop_us: 1.129
  pipeline_us: 11.65
  ll128_hop_us: 3.506
  simple_hop_us: 3.53
  pcie_hop_ratio: 1.159
  ll_ratio: 0.403
  ll128_ratio: 0.3962
  nvls_us: 28.26
  pcie_p2p_efficiency: 0.8351
  staged_efficiency: 0.6471
  send_ratio: 0.8793
  tree_ratio: 0.7483
  nvlink_efficiency: 0.8321
architectures:
  ampere:
    collective_us: 9.385
    send_us: 10.19
    ll_hop_us: 0.9581
    pipeline_us: 22.72
    nvlink_efficiency: 0.785
  blackwell:
    collective_us: 8.566
    send_us: 8.84
    ll_hop_us: 1.221
    pipeline_us: 13.1
    nvlink_efficiency: 0.7684
    nvls_ratio: 0.601
  hopper:
    collective_us: 5.386
    send_us: 6.11
    ll_hop_us: 0.7885
    pipeline_us: 9.002
    nvlink_efficiency: 0.8474
    nvls_ratio: 0.7932
  blackwell-rtx:
    collective_us: 4.345
    send_us: 5.453
    ll_hop_us: 1.154
    pipeline_us: 6.046
    nvlink_efficiency: 0.8321
  turing:
    collective_us: 8.657
    send_us: 10.83
    ll_hop_us: 1.205
    pipeline_us: 15.16
    nvlink_efficiency: 0.8321
  ampere-rtx:
    collective_us: 7.143
    send_us: 7.989
    ll_hop_us: 0.9856
    pipeline_us: 11.38
    nvlink_efficiency: 0.8321
  volta:
    collective_us: 10.47
    send_us: 7.989
    ll_hop_us: 1.129
    pipeline_us: 13.17
    nvlink_efficiency: 0.9423
  ada:
    collective_us: 8.062
    send_us: 7.989
    ll_hop_us: 1.964
    pipeline_us: 9.313
    nvlink_efficiency: 0.8321
networks:
  ethernet:
    network_efficiency: 0.5222
    network_hop_us: 20.39
    network_step_us: 3.941
    network_peer_us: 10.69
    network_simple_ratio: 6.73
    network_ll_ratio: 0.1569
  efa:
    network_efficiency: 0.8789
    network_hop_us: 60.76
    network_step_us: 1.396
    network_peer_us: 6
    network_simple_ratio: 2.62
    network_ll_ratio: 0.1238
  infiniband:
    network_efficiency: 0.9468
    network_hop_us: 8.54
    network_step_us: 1.327
    network_peer_us: 2.951
    network_simple_ratio: 2.539
    network_ll_ratio: 0.09288
    network_ll128_ratio: 0.7793
  roce:
    network_efficiency: 0.9064
    network_hop_us: 10.14
    network_step_us: 2.815
    network_peer_us: 3
    network_simple_ratio: 2.67
    network_ll_ratio: 0.1338
    network_ll128_ratio: 0.8494
  slingshot:
    network_efficiency: 0.8145
    network_hop_us: 17.8
    network_step_us: 4.652
    network_peer_us: 11.16
    network_simple_ratio: 4.806
    network_ll_ratio: 0.06503
