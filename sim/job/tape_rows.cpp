#include "sim/job/tape_rows.hpp"

#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "sim/program/names.hpp"

namespace shardsim::job {
namespace {

using model::Action;

std::vector<std::uint32_t> counting(std::size_t size) {
  std::vector<std::uint32_t> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Renumbers `rows`, which are below its size, in the order of their first appearance.
std::vector<std::uint32_t> renumbered(std::vector<std::uint32_t> rows) {
  constexpr std::uint32_t unseen = ~std::uint32_t{0};
  std::vector<std::uint32_t> number_of(rows.size(), unseen);
  std::uint32_t count = 0;
  for (std::uint32_t& row : rows) {
    if (number_of[row] == unseen) number_of[row] = count++;
    row = number_of[row];
  }
  return rows;
}

/// For each module, the first whose name differs from its own only in numbers.
std::vector<std::size_t> first_alike(const model::Weights& weights) {
  std::unordered_map<std::string, std::size_t> first;
  std::vector<std::size_t> alike;
  alike.reserve(weights.modules.size());
  for (const model::Module& module : weights.modules)
    alike.push_back(
        first.try_emplace(program::without_numbers(module.name), alike.size()).first->second);
  return alike;
}

std::vector<std::uint32_t> share_tensors(const model::Tape& tape, const model::Weights& weights) {
  std::vector<int> uses(tape.tensors.size());
  const auto each_use = [&](const auto& visit) {
    for (const auto* events : {&tape.forward, &tape.backward}) {
      for (const model::Event& event : *events) {
        if (event.action == Action::alloc || event.action == Action::free) visit(event);
      }
    }
  };
  each_use([&](const model::Event& event) { ++uses[event.subject]; });

  const std::vector<std::size_t> modules = first_alike(weights);
  std::vector<std::uint32_t> rows = counting(tape.tensors.size());
  std::map<std::tuple<std::size_t, Bytes, const char*, Category>, std::vector<std::uint32_t>>
      unused;
  each_use([&](const model::Event& event) {
    const model::TapeTensor& tensor = tape.tensors[event.subject];
    if (uses[event.subject] != 2 || tensor.on_host) return;
    std::vector<std::uint32_t>& spare =
        unused[{modules[index(tensor.module)], tensor.bytes, tensor.name, tensor.category}];
    if (event.action == Action::free) {
      spare.push_back(rows[event.subject]);
    } else if (!spare.empty()) {
      rows[event.subject] = spare.back();
      spare.pop_back();
    }
  });
  return renumbered(std::move(rows));
}

std::vector<std::uint32_t> share_kernels(const model::Tape& tape) {
  std::vector<std::uint32_t> rows = counting(tape.kernels.size());
  std::map<std::pair<Bytes, const char*>, std::vector<std::uint32_t>> similar;
  for (std::uint32_t& row : rows) {
    const auto& [kernel, name] = tape.kernels[row];
    std::vector<std::uint32_t>& earlier = similar[{kernel.bytes, name}];
    const auto equal = std::ranges::find(
        earlier, kernel, [&](std::uint32_t other) { return tape.kernels[other].kernel; });
    row = equal != earlier.end() ? *equal : earlier.emplace_back(row);
  }
  return renumbered(std::move(rows));
}

}  // namespace

TapeRows separate_rows(const model::Tape& tape) {
  return {counting(tape.tensors.size()), counting(tape.kernels.size())};
}

TapeRows shared_rows(const model::Tape& tape, const model::Weights& weights) {
  return {share_tensors(tape, weights), share_kernels(tape)};
}

}  // namespace shardsim::job
