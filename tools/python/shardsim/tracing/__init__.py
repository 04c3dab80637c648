"""Records any nn.Module as a graph that the simulator plays. docs/tracing.md is the guide."""
