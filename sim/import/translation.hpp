// The scenario settings that importers gather from other tools' files and commands.
//
// A value that the user wrote is "stated", and a tool's default is "assumed". Stated values win
// over assumed ones, and each keeps its place for messages:
//
//   into.assume(keys::micro_batch, "8", default_of("Trainer", arguments));
//   into.state(keys::micro_batch, arguments.take("per_device_train_batch_size"));
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"
#include "sim/import/configuration_files.hpp"
#include "sim/import/foreign_keys.hpp"

namespace shardsim::importers {

/// The place of a tool's own default for something that `document` leaves out.
Where default_of(std::string_view tool, const Value& document);

/// Whether `value` holds a shell variable that the launch command does not assign.
bool is_unassigned(const Value& value);

/// Where the job's options are written, for advice to change them.
struct Origins {
  std::string tool;  ///< Its table; empty unless the options are known to be a tool's.
  std::map<std::string, Value, std::less<>> options;  ///< As `ForeignKeys::written` gives them.
  /// The documents that were read. Each may be null.
  Value recipe, accelerate, deepspeed;
};

struct Translation {
  /// Two scenario documents: what the files say, and the tools' defaults for what they leave out.
  Value stated, assumed;
  Value assumed_if_distributed;  ///< Defaults that hold only on several GPUs.
  std::vector<std::string> warnings;
  ConfigurationFiles files;
  Origins origins;

  // What makes the simulated job differ from the real one in ways that could change its memory.
  std::vector<std::string> unmodelled;
  std::vector<std::string> unread_options;
  /// Scenario keys that nothing gives and that the tool has no default for, unless they are set.
  std::vector<std::string_view> unset_keys;
  Where program;      ///< The script or recipe that those two are reported for.
  Value model_shape;  ///< An option that describes the model, should the user name one too.

  Value deepspeed;    ///< The path or mapping of a DeepSpeed configuration that is still to read.
  Value train_batch;  ///< Samples in a step, still to divide among the ranks.
  Value state_dict;   ///< How FSDP saves, should the job save.
  Value one_machine;  ///< The launcher's count of processes, where they all run on one machine.
  Value per_node;     ///< The same, where the launcher would start as many on any further machine.
  Value one_thread;   ///< The 1 that torchrun gives OMP_NUM_THREADS if it starts several processes.
  Value head;         ///< The head that the script seems to train, placed at what suggests it.
  /// The script builds only each rank's part of the model, whatever the ZeRO stage.
  bool builds_own_part = false;
  bool bf16_or_fp16 = false;  ///< Nothing chooses between bf16 and fp16.

  /// Sets the scenario's `key` to a foreign value, unless that is null. The parser checks it. A
  /// value from a table of defaults is only assumed.
  void state(std::string_view key, const Value& value);
  /// Sets `key` to `word`, which `cause` implies.
  void state(std::string_view key, std::string_view word, const Value& cause);
  /// The same, but refuses to contradict what another file or argument has stated.
  void agree(std::string_view key, const Value& value);
  void assume(std::string_view key, std::string_view word, Where place);
  /// Stated when `value` is there, otherwise assumed.
  void state_or(std::string_view key, const Value& value, std::string_view fallback,
                const Where& place);
  void forget(std::string_view key);

  /// The text of `key` so far, stated or assumed; empty when it has none.
  [[nodiscard]] std::string word(std::string_view key) const;

  /// `processes` in all, spread evenly over `machines`. Either may be null.
  void state_world(const Value& processes, const Value& machines);
  /// The same from the processes on `each` machine.
  void state_nodes(const Value& each, const Value& machines);

  void warn(const Value& about, std::string_view text);
  /// Refuses the misspelt keys that are left in `keys`, and warns that the others are not modelled.
  void finish(const ForeignKeys& keys);
  /// Warns, and adds the same to `unmodelled`.
  void leave_out(const Value& about, std::string_view text);
};

}  // namespace shardsim::importers
