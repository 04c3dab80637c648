#include "sim/model/traced/program_reader.hpp"

#include <algorithm>
#include <cctype>
#include <mutex>
#include <set>

namespace shardsim::model::traced {
namespace {

/// The largest number of a storage, a value, a module or a parameter.
constexpr int most_slots = 1 << 20;
/// About fifty times what a 100-layer model with Python loops needs.
constexpr Count most_work = 100'000'000;

/// A tape's names are static text. Operators' names are few, and are kept for good.
const char* operator_name(RowReader& row) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> names;
  const std::string_view name = row.word();
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  if (name.size() > 100 || !std::ranges::all_of(name, is_plain)) row.refuse("an operator's name");
  const std::scoped_lock lock(mutex);
  return names.emplace(name).first->c_str();
}

Dtype read_dtype(RowReader& row) {
  using enum Dtype;
  return std::array{fp64, fp32, bf16, int64, int32, int8}[row.choice(
      {"fp64", "fp32", "half", "int64", "int32", "int8"})];
}

/// Raises `count` so that it covers the slot.
int read_slot(RowReader& row, int& count, int least = 0) {
  const int slot = row.number(least, most_slots);
  count = std::max(count, slot + 1);
  return slot;
}

Numbers read_numbers(RowReader& row, int& count, int least) {
  Numbers numbers;
  while (row.has_word()) numbers.push_back(read_slot(row, count, least));
  return numbers;
}

Numbers read_group(RowReader& row, int& count, int least = absent) {
  row.pass('|');
  return read_numbers(row, count, least);
}

Slots read_slots(RowReader& row, Program& program, int least = absent) {
  return {read_group(row, program.storages, least), read_group(row, program.values, least)};
}

int read_offset(RowReader& row) { return row.number(-most_slots, most_slots); }

int last_of(const Value::List& rows) { return static_cast<int>(rows.size()) - 1; }

template <typename Row, typename Read>
const Row* once(std::map<int, Row>& known, int number, const Read& read) {
  const auto found = known.find(number);
  return &(found != known.end() ? found : known.emplace(number, read()).first)->second;
}

}  // namespace

ProgramReader::ProgramReader(const Value& graph)
    : size_rows_(graph.at("sizes").items()),
      kernel_rows_(graph.at("kernels").items()),
      backward_rows_(graph.at("backwards").items()),
      program_rows_(graph.at("programs").items()) {}

const Formula* ProgramReader::formula(RowReader& row, bool may_be_absent) {
  const int number = row.number(may_be_absent ? absent : 0, last_of(size_rows_));
  if (number == absent) return nullptr;
  return once(formulas_, number, [&] {
    RowReader words(size_rows_[number]);
    Formula read{.multiple = words.number(1, most_slots)};
    for (double& term : read.terms)
      if (words.has_word()) term = words.real();
    words.expect_end();
    return read;
  });
}

const KernelRow* ProgramReader::kernel(RowReader& row) {
  const int number = row.number(0, last_of(kernel_rows_));
  return once(kernels_, number, [&] {
    RowReader words(kernel_rows_[number]);
    KernelRow read{.name = operator_name(words)};
    const auto kind = static_cast<KernelClass>(
        words.choice({"matmul", "convolution", "attention", "attention_backward", "pointwise",
                      "strided", "reduction", "none"}));
    if (kind <= KernelClass::reduction) read.kind = kind;
    read.dtype = read_dtype(words);
    read.useful = 1 / static_cast<float>(words.number(1, most_slots));
    read.aligned = words.flag();
    for (Formula* part : {&read.launches, &read.bytes, &read.flops, &read.workspace})
      *part = *formula(words);
    if (kind < KernelClass::pointwise)
      for (Formula& side : read.shape) side = *formula(words);
    words.expect_end();
    return read;
  });
}

Launch ProgramReader::launch(RowReader& row, int& storages) {
  Launch read{.kernel = kernel(row)};
  row.pass('|');
  while (row.has_word()) {
    const int storage = read_slot(row, storages);
    read.made.emplace_back(storage, formula(row));
  }
  return read;
}

const NodeBackward* ProgramReader::backward(RowReader& row) {
  const int number = row.number(0, last_of(backward_rows_));
  return once(backwards_, number, [&] {
    RowReader words(backward_rows_[number]);
    NodeBackward read;
    while (!words.at_end()) {
      const std::size_t verb = words.choice({"saved", "kernel", "free", "give"});
      if (verb == 0) {
        read.saved_for.push_back(read_numbers(words, read.inputs, 0));
      } else if (verb == 1) {
        Launch step = launch(words, read.storages);
        step.needed_by = read_group(words, read.inputs, 0);
        read.steps.emplace_back(std::move(step));
      } else if (verb == 2) {
        read.steps.emplace_back(Free{read_slot(words, read.storages)});
      } else {
        read.steps.emplace_back(
            Give{read_slot(words, read.inputs), read_slot(words, read.storages), words.flag()});
      }
      if (!words.at_end()) words.pass(';');
    }
    return read;
  });
}

AutogradNode ProgramReader::node(RowReader& row, Program& program) {
  AutogradNode read{backward(row), read_group(row, program.values),
                    read_group(row, program.storages)};
  row.pass('|');
  while (row.has_word())
    read.results.push_back({read_slot(row, program.values), formula(row, true), read_dtype(row)});
  if (std::ssize(read.inputs) < std::max(read.backward->inputs, 1) ||
      read.saved.size() != read.backward->saved_for.size())
    row.refuse("the inputs and saved tensors that its backward names");
  program.work +=
      read.backward->storages + std::ssize(read.backward->steps) * std::ssize(read.inputs);
  return read;
}

LinearCall ProgramReader::linear(RowReader& row, Program& program) {
  return {.module = read_offset(row),
          .storage = read_slot(row, program.storages, absent),
          .value = read_slot(row, program.values, absent),
          .result_storage = read_slot(row, program.storages),
          .result_value = read_slot(row, program.values),
          .rows = formula(row),
          .dtype = read_dtype(row),
          .autocast = row.flag(),
          .grad = row.flag()};
}

void ProgramReader::add_step(RowReader& row, Program& program, bool is_block) {
  const std::string_view verb = row.word();
  const auto add = [&](auto step) { program.steps.emplace_back(std::move(step)); };
  const auto storage = [&] { return read_slot(row, program.storages); };
  const auto value = [&] { return read_slot(row, program.values); };
  if (verb == "node") return add(node(row, program));
  if (verb == "kernel") return add(launch(row, program.storages));
  if (verb == "free") return add(Free{storage()});
  if (verb == "linear") return add(linear(row, program));
  if (verb == "enter") return add(Enter{read_offset(row)});
  if (verb == "exit") return add(Exit{});
  if (verb == "parameter") return add(ReadParameter{value(), read_offset(row)});
  if (verb == "cast") return add(CachedCast{storage(), value()});
  if (verb == "embedded") return add(Embedded{storage(), value()});
  if (verb == "sync") return add(Sync{});
  if (verb == "input" && !is_block) return add(BatchInput{formula(row)});
  if (verb == "return") {
    program.returned = read_slots(row, program);
  } else if (verb == "take" && is_block) {
    program.taken = read_slots(row, program, 0);
  } else if (verb == "block" && !is_block) {
    BlockCall call{read_offset(row), block_program(row), read_slots(row, program),
                   read_slots(row, program)};
    const auto agree = [](const Slots& a, const Slots& b) {
      return a.storages.size() == b.storages.size() && a.values.size() == b.values.size();
    };
    if (!agree(call.arguments, call.program->taken) || !agree(call.results, call.program->returned))
      row.refuse("as many arguments and results as the block's program has");
    program.work += call.program->work;
    add(std::move(call));
  } else {
    row.refuse("a step");
  }
}

Program ProgramReader::read_program(const Value& steps, bool is_block) {
  Program program;
  program.steps.reserve(steps.items().size());
  for (const Value& step : steps.items()) {
    RowReader row(step);
    add_step(row, program, is_block);
    row.expect_end();
    program.work += row.length();
  }
  program.work += program.storages + program.values;
  if (program.work > most_work)
    throw InputError(steps.where(),
                     "the model runs too many operators to simulate, as one does that loops over "
                     "every token; trace it with a shorter --seq-len, or with fewer layers");
  return program;
}

const Program* ProgramReader::block_program(RowReader& row) {
  const int number = row.number(0, last_of(program_rows_));
  return once(blocks_, number, [&] { return read_program(program_rows_[number], true); });
}

const Program& ProgramReader::model_program(const Value& number) {
  const auto position = static_cast<int>(number.as_count(0, last_of(program_rows_)));
  return *once(models_, position, [&] { return read_program(program_rows_[position], false); });
}

}  // namespace shardsim::model::traced
