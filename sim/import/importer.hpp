// An importer reads the options of one training tool.
//
// Each is a table in tables/tools, one line of registry.cpp, and for what a table cannot say, one
// file under recipes/. docs/architecture.md shows how to add one.
#pragma once

#include <string_view>

#include "sim/import/launchers/launch.hpp"
#include "sim/import/tool.hpp"

namespace shardsim::importers {

struct Importer {
  std::string_view table;
  /// Whether the command starts this tool, whatever its options. It may be null.
  bool (*is_started_by)(const Launch& launch) = nullptr;
  /// Reads what the table has left in `options`. It may be null.
  void (*translate)(const Tool& tool, const Launch& launch, ForeignKeys& options,
                    Translation& into) = nullptr;
  /// Whether the tool's own options say how many processes run, and not the launcher's. It may be
  /// null.
  bool (*starts_processes)(const Launch& launch) = nullptr;
};

/// The importer of the tool that the command starts, or else of the one whose options `given` has.
/// Null for a program that none knows.
const Importer* importer_for(const Launch& launch, const Value& given, const Library& library);

/// Reads an unknown program's options as far as they are Trainer's.
extern const Importer trainer_importer;

}  // namespace shardsim::importers
