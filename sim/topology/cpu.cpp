#include "sim/topology/cpu.hpp"

#include <algorithm>

#include "sim/base/text.hpp"

namespace shardsim::topology {
namespace {

/// The constants describe a host like the median of the table.
constexpr double typical_boost_ghz = 3.7, typical_base_ghz = 2.6;
/// Adam takes one square root and one division of each vector, which bound its pace. The cycles are
/// those of the EPYC that `core_adam_gb_s` cites.
constexpr double adam_cycles_per_vector = 13.5, adam_bytes_per_element = 28;

/// The row whose name `reference` holds, so that "AMD EPYC 7763 64-Core Processor" and
/// "Intel(R) Xeon(R) Platinum 8358 CPU @ 2.60GHz", as lscpu prints them, are found too.
Value row_named(const Value& reference, const Library& library) {
  const Value table = library.resolve(PresetKind::table, Value::text("cpus"));
  std::string text = ' ' + lower_case(reference.as_text()) + ' ';
  for (const std::string_view mark : {"(r)", "(tm)", " cpu"}) {
    for (std::size_t at = text.find(mark); at != std::string::npos; at = text.find(mark))
      text.erase(at, mark.size());
  }
  std::vector<std::string_view> names;
  for (const auto& [name, row] : table.entries()) {
    if (text.find(' ' + lower_case(name) + ' ') != std::string::npos) return row;
    names.push_back(name);
  }
  throw InputError(reference.where(),
                   "unknown processor {}; give a mapping of cores, base_ghz, boost_ghz, "
                   "memory_channels, memory_mt_s and vector_bits, or one of: {}",
                   excerpt(reference.as_text()), joined(names));
}

}  // namespace

Cpu read_cpu(const Value& reference, const Library& library) {
  const Value row = reference.is_map() ? reference : row_named(reference, library);
  row.allow_only({"cpu", "cores", "base_ghz", "boost_ghz", "memory_channels", "memory_mt_s",
                  "vector_bits", "year", "unconfirmed", "source"});
  const double base = row.at("base_ghz").as_real(0.1, 20);
  const Value *boost = row.find("boost_ghz"), *bits = row.find("vector_bits");
  constexpr Rate bytes_per_transfer = 8;
  return {.cores = static_cast<int>(row.at("cores").as_count(1, 1024)),
          .base_ghz = base,
          .boost_ghz = boost != nullptr ? boost->as_real(0.1, 20) : base,
          .memory_bandwidth = row.at("memory_channels").as_count(1, 128) *
                              row.at("memory_mt_s").as_count(100, 100'000) * 1'000'000 *
                              bytes_per_transfer,
          .vector_bits = bits != nullptr ? static_cast<int>(bits->as_count(32, 4096)) : 256};
}

// Python runs on one core at its boost clock. An offloaded optimizer keeps all at their base clock.
void scale_for(const Cpu& cpu, Constants& constants) {
  constants.host_slowdown = typical_boost_ghz / cpu.boost_ghz;
  const double clock = cpu.base_ghz / typical_base_ghz, lanes = cpu.vector_bits / 32.0;
  constants.core_stream_gb_s *= clock;
  constants.core_adam_gb_s =
      std::min(constants.core_adam_gb_s * clock,
               adam_bytes_per_element * lanes * cpu.base_ghz / adam_cycles_per_vector);
}

}  // namespace shardsim::topology
