// The scenarios that are timed, and the work that the commands do for them.
#pragma once

#include <string>

#include "sim/base/value.hpp"

namespace shardsim::benchmarks {

Value fsdp_7b(int ranks);
Value fsdp_70b(int ranks);
Value megatron_70b(int micro_batches);
Value megatron_175b();
/// Llama-2-7B under FSDP2, with another number of layers.
Value deep_7b(int layers);
/// Llama-2-7B under ZeRO-3 with offload, and a different slowdown on every rank.
Value uneven_zero3(int ranks);
/// Llama-2-7B with LoRA under FSDP2 on 8 GPUs, at sequence 2,048. `objective` holds workload keys.
Value tuning_7b(const std::string& objective);
/// A 12-layer Llama under FSDP2 on 8 GPUs, from a file of tests/fixtures/graphs.
Value small_llama(const std::string& file);
/// Llama-3-8B on H100s, after a prompt of 512 tokens.
Value generation(int ranks, int new_tokens);
/// Llama-3-70B on 8 stages, with 65,536 micro-batches.
Value long_pipeline();
/// 1,000 steps of Llama-3.2-1B, each with a length of its own.
Value varying_lengths();

/// `sweep --json` over sequence lengths that fall from the scenario's in steps of 8, so that no
/// point can reuse another's trace or program.
void sweep_lengths(const Value& scenario, int points, int threads = 1);
/// `sweep --json -o` over a small network's batch sizes. `points` is a multiple of 100.
void sweep_small(int points, const std::string& hdf5);
/// `sweep --json` over clusters of 1 to `points` nodes.
void sweep_nodes(const Value& scenario, int points);
/// `advise`. Throws if the search is cut short.
void advise(const Value& scenario);
/// `plan` for Qwen3-32B at sequence 4,096 and a batch of 1,024, on up to 512 H100s.
void plan_32b();
/// `run --json`, with `-o` unless `hdf5` is empty.
void run_once(const Value& scenario, bool fold, const std::string& hdf5 = {});

}  // namespace shardsim::benchmarks
