# GTX1080Ti-11GB. Peaks are dense, with fp32 accumulation. It has no tensor cores, and fp16 matmuls
# run at the fp32 rate.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "GeForce GTX 1080 Ti', total_memory=11178MB"
#   specs: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: GTX1080Ti-11GB
architecture: pascal
memory: 10.92 GiB
memory_bandwidth: 484 GB/s
sms: 28
tflops: {fp32: 11.34}
pcie_generation: 3
