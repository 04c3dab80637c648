#pragma once

#include <map>

#include "sim/model/traced/row_reader.hpp"
#include "sim/model/traced/steps.hpp"

namespace shardsim::model::traced {

/// Reads the rows of a graph file that a program needs, each once, and owns them.
class ProgramReader {
 public:
  explicit ProgramReader(const Value& graph);

  /// The model's program that `number` names. Throws InputError.
  const Program& model_program(const Value& number);

 private:
  const Formula* formula(RowReader& row, bool may_be_absent = false);
  const KernelRow* kernel(RowReader& row);
  const NodeBackward* backward(RowReader& row);
  const Program* block_program(RowReader& row);

  Launch launch(RowReader& row, int& storages);
  AutogradNode node(RowReader& row, Program& program);
  LinearCall linear(RowReader& row, Program& program);
  void add_step(RowReader& row, Program& program, bool is_block);
  Program read_program(const Value& steps, bool is_block);

  const Value::List &size_rows_, &kernel_rows_, &backward_rows_, &program_rows_;
  std::map<int, Formula> formulas_;
  std::map<int, KernelRow> kernels_;
  std::map<int, NodeBackward> backwards_;
  std::map<int, Program> blocks_, models_;
};

}  // namespace shardsim::model::traced
