# EXAMPLES ONLY: round figures made up to show the format, and nobody's offer.
# Copy this file, enter your own prices, and delete the next line.
example: true
currency: USD
per_gpu_hour:  # by GPU, or by machine
  L4-24GB: 0.80
  L40S-48GB: 1.20
  A100-SXM-40GB: 1.50
  A100-SXM-80GB: 2.00
  H100-SXM-80GB: 3.00
  H200-SXM-141GB: 4.00
  B200-180GB: 6.00
per_node_hour:  # a node is paid for whole, however many of its GPUs the job uses
  aws-p4d: 20.00
  aws-p5: 40.00
