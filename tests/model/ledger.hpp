// Reads a tape as a framework would, and checks the promises of tape.hpp on the way.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/model/model.hpp"

namespace shardsim::test {

struct Totals {
  Count flops = 0, launches = 0;
  Bytes traffic = 0;
  /// The sizes of the transfers, by axis and kind.
  std::map<std::pair<model::Axis, TransferKind>, std::vector<Bytes>> transfers;
  int overlapped = 0;
  Bytes peak = 0, host_peak = 0;  ///< Tensors, without workspaces.
  Bytes left = 0;                 ///< On the device at the end.
};

struct Ledger {
  Totals forward, backward;
  std::vector<int> gradients;  ///< How many each parameter got.
  /// Every event, with tensors numbered in order of allocation.
  std::vector<std::string> lines;
};

struct Reading {
  Bytes rounding = 1;
  bool with_lines = false;
};

/// Throws std::logic_error where the tape breaks a promise.
Ledger read_tape(const model::Tape& tape, const model::Weights& weights, const Reading& how = {});

/// As a single GPU runs the scenario, or Megatron if it says so.
model::TraceSettings plain_settings(const Scenario& scenario);

}  // namespace shardsim::test
