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

/// `sweep --json` over sequence lengths that fall from the scenario's in steps of 8, so that no
/// point can reuse another's trace or program.
void sweep_lengths(const Value& scenario, int points, int threads = 1);
/// `sweep --json -o` over a small network's batch sizes. `points` is a multiple of 100.
void sweep_small(int points, const std::string& hdf5);
/// `run --json`, with `-o` unless `hdf5` is empty.
void run_once(const Value& scenario, bool fold, const std::string& hdf5 = {});

}  // namespace shardsim::benchmarks
