# RTX2080Ti-11GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: fp16 peak, NVLink rate, peer-to-peer.
# Sources:
#   capacity: https://github.com/JDAI-CV/image-captioning/issues/11
#   specs: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   peer-to-peer: https://github.com/Anthony-Hoo/Anthony-Hoo.github.io/blob/74cc3588949d/posts/AutoDL_Multi-GPU_Interconnection_Test.md
version: 1
name: RTX2080Ti-11GB
architecture: turing
memory: 10.76 GiB
memory_bandwidth: 616 GB/s
sms: 68
tflops: {fp32: 13.45, fp16: 53.8}
pcie_generation: 3
pcie_p2p: false
nvlink: {bandwidth: 50 GB/s, links: 2, bridge: true}
