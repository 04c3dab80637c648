// A training tool's table of options; tables/tools/README.md describes the sections.
//
//   const Tool tool("torchtune", library);
//   ForeignKeys options = tool.read(given, into);   // Sets what the table can.
//   into.state(keys::lora_rank, options.take("model_lora_rank"));
//   tool.finish(options, into);                     // Reports the options that nothing read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/base/library.hpp"
#include "sim/import/translation.hpp"
#include "sim/software/software.hpp"

namespace shardsim::importers {

class Tool {
 public:
  /// `software` has its versions resolved, or none for the newest defaults.
  Tool(std::string_view table, const Library& library, Software software = {});

  [[nodiscard]] std::string name() const { return setting("name").as_text(); }
  /// A section of the table, or else of the one that it extends; null if none has it.
  [[nodiscard]] Value setting(std::string_view section) const;
  /// The entries of a section in all those tables, this one's first.
  [[nodiscard]] Value::Map rows(std::string_view section) const;
  /// Whether a list of names in any of those tables has the option.
  [[nodiscard]] bool lists(std::string_view section, std::string_view name,
                           const Value& value = {}) const;

  /// Whether `given` has one of the options that only this tool has.
  [[nodiscard]] bool recognises(const Value& given) const;
  /// The options under the table's names and with its defaults. Those of `reads` and `switches` are
  /// taken already.
  ForeignKeys read(const Value& given, Translation& into) const;
  void finish(const ForeignKeys& options, Translation& into) const;

  /// Assumes the model of the catalogue that the tool calls `name`. False if the table has none.
  bool assume_model(std::string_view name, const Where& place, Translation& into) const;

 private:
  [[nodiscard]] Value::Map named_as_in_table(const Value& given) const;
  [[nodiscard]] Value::Map defaults() const;
  void apply_switches(ForeignKeys& options, Translation& into) const;

  std::string table_;
  std::vector<Value> tables_;
  Software software_;
};

/// Assumes the model that an option names. A path may start from where the job runs.
void assume_model_at(const Value& reference, Translation& into);

/// Tensor, context and expert parallelism without a sharding framework are DTensor's, as under
/// FSDP2 with nothing more sharded.
void allow_model_parallelism(Translation& into);

}  // namespace shardsim::importers
