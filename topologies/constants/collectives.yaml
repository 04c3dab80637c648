# Collective constants, fitted to nccl-tests results published by aiconfigurator, DFCCL, ALCF, Vidur,
# AWS, Azure, Google Cloud, Oracle, CoreWeave and others. base.yaml defines them.
# Written by fit_constants (docs/accuracy.md); do not edit.
version: 1
all:
  collective_us: 7.274
  send_us: 7.957
  ll_hop_us: 1.099
  pipeline_us: 11.73
  ll128_hop_us: 3.54
  simple_hop_us: 3.496
  pcie_hop_ratio: 1.276
  ll_ratio: 0.3775
  ll128_ratio: 0.4195
  nvls_us: 27.69
  pcie_p2p_efficiency: 0.8354
  staged_efficiency: 0.6109
  send_ratio: 0.8934
  tree_ratio: 0.7458
  nvlink_efficiency: 0.8346
architectures:
  ampere:
    collective_us: 9.329
    send_us: 10.23
    ll_hop_us: 0.9453
    pipeline_us: 22.52
    nvlink_efficiency: 0.7818
  blackwell:
    collective_us: 8.551
    send_us: 8.865
    ll_hop_us: 1.208
    pipeline_us: 14.02
    nvlink_efficiency: 0.7775
    nvls_ratio: 0.5823
  hopper:
    collective_us: 5.36
    send_us: 6.047
    ll_hop_us: 0.7882
    pipeline_us: 10.51
    nvlink_efficiency: 0.8525
    nvls_ratio: 0.8
  blackwell-rtx:
    collective_us: 4.24
    send_us: 5.46
    ll_hop_us: 1.089
    pipeline_us: 5.128
    nvlink_efficiency: 0.8343
  turing:
    collective_us: 8.481
    send_us: 10.67
    ll_hop_us: 1.163
    pipeline_us: 15.63
    nvlink_efficiency: 0.8343
  ampere-rtx:
    collective_us: 7.016
    send_us: 7.956
    ll_hop_us: 0.9604
    pipeline_us: 12.03
    nvlink_efficiency: 0.8343
  volta:
    collective_us: 10.56
    send_us: 7.956
    ll_hop_us: 1.101
    pipeline_us: 13.16
    nvlink_efficiency: 0.9423
  ada:
    collective_us: 6.932
    send_us: 7.956
    ll_hop_us: 1.853
    pipeline_us: 8.701
    nvlink_efficiency: 0.8343
networks:
  ethernet:
    network_efficiency: 0.9342
    network_hop_us: 20.61
    network_step_us: 3.897
    network_peer_us: 10.52
    network_simple_ratio: 6.905
    network_ll_ratio: 0.1593
  efa:
    network_efficiency: 0.882
    network_hop_us: 61.45
    network_step_us: 1.424
    network_peer_us: 6
    network_simple_ratio: 3.201
    network_ll_ratio: 0.1351
  infiniband:
    network_efficiency: 0.9489
    network_hop_us: 8.573
    network_step_us: 1.328
    network_peer_us: 2.938
    network_simple_ratio: 2.543
    network_ll_ratio: 0.09271
    network_ll128_ratio: 0.7841
  roce:
    network_efficiency: 0.9061
    network_hop_us: 9.943
    network_step_us: 2.835
    network_peer_us: 3
    network_simple_ratio: 2.609
    network_ll_ratio: 0.13
    network_ll128_ratio: 0.8591
  slingshot:
    network_efficiency: 0.8143
    network_hop_us: 17.81
    network_step_us: 4.649
    network_peer_us: 11.16
    network_simple_ratio: 4.808
    network_ll_ratio: 0.06504
