# The small MNIST classifier of PyTorch's examples and of its FSDP tutorial: 1.2M parameters.
version: 1
input: {shape: [1, 28, 28]}
layers:
  - {name: conv1, type: conv, channels: 32, kernel: 3}
  - {type: relu}
  - {name: conv2, type: conv, channels: 64, kernel: 3}
  - {type: relu}
  - {type: max_pool, kernel: 2}
  - {type: dropout, p: 0.25}
  - {type: flatten}
  - {name: fc1, type: linear, features: 128}
  - {type: relu}
  - {type: dropout, p: 0.5}
  - {name: fc2, type: linear, features: 10}
loss: cross_entropy
