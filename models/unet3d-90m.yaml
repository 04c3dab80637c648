# A 3-D U-Net (after Cicek et al. 2016) with instance norms and 90M parameters, which labels each
# voxel with one of two classes. The sides of a volume must be multiples of 16.
version: 1
input: {shape: [1, 128, 128, 128]}
blocks:
  double_conv:
    args: {channels: null}
    layers:
      - {name: conv1, type: conv, channels: $channels, kernel: 3, padding: 1, bias: false}
      - {name: norm1, type: instance_norm, affine: true}
      - {type: relu, inplace: true}
      - {name: conv2, type: conv, channels: $channels, kernel: 3, padding: 1, bias: false}
      - {name: norm2, type: instance_norm, affine: true}
      - {type: relu, inplace: true}
  merge:
    unit: false  # stays outside checkpoints
    inputs: [input, skip]
    args: {channels: null}
    layers:
      - {name: upsample, type: conv_transpose, channels: $channels, kernel: 2, stride: 2}
      - {type: concat, from: [skip, upsample]}
layers:
  - {name: down1, type: double_conv, channels: 64}
  - {type: max_pool, kernel: 2}
  - {name: down2, type: double_conv, channels: 128}
  - {type: max_pool, kernel: 2}
  - {name: down3, type: double_conv, channels: 256}
  - {type: max_pool, kernel: 2}
  - {name: down4, type: double_conv, channels: 512}
  - {type: max_pool, kernel: 2}
  - {name: bottom, type: double_conv, channels: 1024}
  - {name: merge4, type: merge, from: [previous, down4], channels: 512}
  - {name: up4, type: double_conv, channels: 512}
  - {name: merge3, type: merge, from: [previous, down3], channels: 256}
  - {name: up3, type: double_conv, channels: 256}
  - {name: merge2, type: merge, from: [previous, down2], channels: 128}
  - {name: up2, type: double_conv, channels: 128}
  - {name: merge1, type: merge, from: [previous, down1], channels: 64}
  - {name: up1, type: double_conv, channels: 64}
  - {name: head, type: conv, channels: 2, kernel: 1}
loss: cross_entropy
