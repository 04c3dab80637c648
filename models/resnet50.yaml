# ResNet-50 for ImageNet (He et al. 2015), laid out as torchvision.models.resnet50.
version: 1
input: {shape: [3, 224, 224]}
blocks:
  branch:
    args: {width: null, channels: null, stride: 1}
    layers:
      - {name: conv1, type: conv, channels: $width, kernel: 1, bias: false}
      - {name: bn1, type: batch_norm}
      - {type: relu, inplace: true}
      - {name: conv2, type: conv, channels: $width, kernel: 3, stride: $stride, padding: 1, bias: false}
      - {name: bn2, type: batch_norm}
      - {type: relu, inplace: true}
      - {name: conv3, type: conv, channels: $channels, kernel: 1, bias: false}
      - {name: bn3, type: batch_norm}
  # The first block of a stage changes the shape, so its shortcut has weights.
  projection:
    args: {width: null, channels: null, stride: 2}
    layers:
      - {name: branch, type: branch, width: $width, channels: $channels, stride: $stride}
      - {name: downsample, type: conv, from: input, channels: $channels, kernel: 1, stride: $stride, bias: false}
      - {type: batch_norm}
      - {type: add, from: [branch, previous], inplace: true}
      - {type: relu, inplace: true}
  bottleneck:
    args: {width: null, channels: null}
    layers:
      - {name: branch, type: branch, width: $width, channels: $channels}
      - {type: add, from: [branch, input], inplace: true}
      - {type: relu, inplace: true}
layers:
  - {name: conv1, type: conv, channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
  - {name: bn1, type: batch_norm}
  - {type: relu, inplace: true}
  - {type: max_pool, kernel: 3, stride: 2, padding: 1}
  - {name: entry1, type: projection, width: 64, channels: 256, stride: 1}
  - {name: stage1, type: bottleneck, width: 64, channels: 256, repeat: 2}
  - {name: entry2, type: projection, width: 128, channels: 512}
  - {name: stage2, type: bottleneck, width: 128, channels: 512, repeat: 3}
  - {name: entry3, type: projection, width: 256, channels: 1024}
  - {name: stage3, type: bottleneck, width: 256, channels: 1024, repeat: 5}
  - {name: entry4, type: projection, width: 512, channels: 2048}
  - {name: stage4, type: bottleneck, width: 512, channels: 2048, repeat: 2}
  - {type: global_avg_pool}
  - {name: fc, type: linear, features: 1000}
loss: cross_entropy
