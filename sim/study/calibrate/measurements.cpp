#include "sim/study/calibrate/measurements.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <boost/token_functions.hpp>
#include <boost/tokenizer.hpp>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/load.hpp"
#include "sim/input/file.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"
#include "sim/topology/machine.hpp"

namespace shardsim::study {
namespace {

constexpr Count max_dimension = Count{1} << 24;
constexpr double max_flops = 1e18;

/// The column that every table has.
constexpr std::string_view landmark = "time_us";

std::vector<std::string> cells_of(std::string_view line, char separator) {
  using Separator = boost::escaped_list_separator<char>;
  const std::string text(line);
  std::vector<std::string> cells;
  for (const std::string& cell :
       boost::tokenizer<Separator>(text, Separator("", {separator}, "\""))) {
    cells.emplace_back(trimmed(cell));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

struct CsvHeader {
  std::vector<std::string> names;
  char separator = ',';
};

std::optional<CsvHeader> header_in(std::string_view line, const Where& where) {
  const std::string lower = lower_case(line);
  if (lower.find(landmark) == std::string::npos) return std::nullopt;
  for (const char separator : {',', ';', '\t', '|'}) {
    std::vector<std::string> names = cells_of(lower, separator);
    if (std::find(names.begin(), names.end(), landmark) == names.end()) continue;
    std::set<std::string_view> seen;
    for (const std::string& name : names) {
      if (name.empty() || seen.insert(name).second) continue;
      throw InputError(where, "duplicate column {}; keep one of the two", excerpt(name));
    }
    return CsvHeader{names, separator};
  }
  return std::nullopt;
}

/// Where commas do not part the cells they may be decimal points, but 1,024 is left to be refused.
std::string with_decimal_point(std::string cell, char separator) {
  const std::size_t comma = cell.find(',');
  if (separator == ',' || comma == std::string::npos) return cell;
  const bool groups_thousands = cell.size() - comma == 4 && comma <= 3 && !cell.starts_with('0');
  if (groups_thousands) return cell;
  std::string number = cell;
  number[comma] = '.';
  return parse_real(number) ? number : cell;
}

/// One JSON object a line, or one list of them.
Value::List records_in(std::string_view text, Where where) {
  if (trimmed(text).starts_with('[')) return input::parse_yaml(text, *where.source).items();
  Value::List records;
  for (const std::string_view line : split(text, '\n')) {
    ++where.line;
    const std::string_view content = trimmed(line);
    if (content.empty() || content.starts_with('#') || content.starts_with("//")) continue;
    if (!content.starts_with('{') || !content.ends_with('}')) {
      throw InputError(where, "found {}; expected a whole JSON object on each line",
                       excerpt(content));
    }

    records.push_back(input::parse_yaml_at(line, where));
  }
  return records;
}

Count count_or(const Value& row, std::string_view key, Count absent) {
  const Value* value = row.find(key);
  return value == nullptr ? absent : value->as_count(1, max_dimension);
}

Count checked_flops(double flops, const Value& row) {
  if (flops > max_flops)
    throw InputError(row.where(), "{:g} FLOPs are too many for one kernel; check its sizes", flops);
  return static_cast<Count>(flops);
}

Kernel matmul_of(const Value& row) {
  const auto size = [&](std::string_view key) { return row.at(key).as_count(1, max_dimension); };
  const Count batch = count_or(row, "batch", 1), m = size("m"), n = size("n"), k = size("k");
  const Value& name = row.at("dtype");
  const auto dtype =
      std::array{Dtype::fp32, Dtype::tf32, Dtype::bf16, Dtype::fp16,
                 Dtype::fp8}[name.as_choice({"fp32", "tf32", "bf16", "fp16", "fp8"})];
  const Bytes element = size_of(dtype);
  const Count flops =
      checked_flops(2.0 * static_cast<double>(batch * m) * static_cast<double>(n * k), row);
  return {.kind = KernelClass::matmul,
          .dtype = dtype,
          .flops = flops,
          .bytes = batch * (element * (m * k + k * n) + std::max<Bytes>(element, 2) * m * n),
          .batch = batch,
          .m = m,
          .n = n,
          .k = k,
          .aligned = n * element % 16 == 0 && k * element % 16 == 0};
}

/// `passes` counts the matmuls: 2 forward and 5 backward.
Kernel attention_of(const Value& row, KernelClass kind, int passes) {
  const Count samples = count_or(row, "batch", 1), heads = row.at("heads").as_count(1, 4096);
  const Count seq = row.at("seq").as_count(1, max_dimension),
              head = row.at("head_dim").as_count(1, 4096);
  const Count both_heads = head + count_or(row, "v_head_dim", head);
  const Value* causal = row.find("causal");
  const auto dtype = named<Dtype>(row.at("dtype"));
  const Count flops =
      checked_flops(passes * static_cast<double>(samples * heads) * static_cast<double>(seq * seq) *
                        static_cast<double>(both_heads),
                    row);
  const Bytes tensors =
      samples * seq * (heads + std::min(heads, count_or(row, "kv_heads", heads))) * both_heads;
  return {.kind = kind,
          .dtype = dtype,
          .useful = causal != nullptr && causal->as_count(0, 1) == 1 ? 0.5F : 1.0F,
          .flops = flops,
          .bytes = tensors * std::min<Bytes>(size_of(dtype), 4) * (passes / 2),
          .batch = samples * heads,
          .m = seq,
          .n = seq,
          .k = head};
}

decltype(Timing::work) work_of(const Value& row) {
  using Kind = TransferKind;
  static const std::vector<std::pair<std::string_view, std::variant<KernelClass, Kind, Dispatch>>>
      operations{{"gemm", KernelClass::matmul},
                 {"attn_fwd", KernelClass::attention},
                 {"attn_bwd", KernelClass::attention_backward},
                 {"pointwise", KernelClass::pointwise},
                 {"strided", KernelClass::strided},
                 {"reduction", KernelClass::reduction},
                 {"optimizer", KernelClass::optimizer},
                 {"all_reduce", Kind::all_reduce},
                 {"all_gather", Kind::all_gather},
                 {"reduce_scatter", Kind::reduce_scatter},
                 {"broadcast", Kind::broadcast},
                 {"all_to_all", Kind::all_to_all},
                 {"upload", Kind::upload},
                 {"download", Kind::download},
                 {"upload_pageable", Kind::upload_pageable},
                 {"download_pageable", Kind::download_pageable},
                 {"host_stream", Kind::host_stream},
                 {"host_fused_adam", Kind::host_fused_adam},
                 {"python_launch", Dispatch::python},
                 {"autograd_launch", Dispatch::autograd}};
  std::vector<std::string_view> names;
  names.reserve(operations.size());
  for (const auto& operation : operations) names.push_back(operation.first);
  const auto& operation = operations[row.at("op").as_choice(names)].second;

  if (const auto* dispatch = std::get_if<Dispatch>(&operation)) return Launch{*dispatch};
  const auto bytes = [&] { return row.at("bytes").as_count(0, 1024 * GiB); };
  if (const auto* kind = std::get_if<Kind>(&operation)) {
    const Count ranks = is_collective(*kind) ? row.at("ranks").as_count(2, topology::max_ranks) : 1;
    return LoneTransfer{{.size = static_cast<int>(ranks)}, {*kind, bytes()}};
  }
  const KernelClass kind = std::get<KernelClass>(operation);
  if (kind == KernelClass::matmul) return matmul_of(row);
  if (kind == KernelClass::attention) return attention_of(row, kind, 2);
  if (kind == KernelClass::attention_backward) return attention_of(row, kind, 5);
  return Kernel{.kind = kind, .bytes = bytes()};
}

}  // namespace

std::vector<Value> parse_csv(std::string_view text, const std::string& source) {
  input::check_length(text, max_measurement_bytes, source);
  Where where = input::place_of(source);
  std::optional<CsvHeader> header;
  std::vector<Value> rows;
  for (const std::string_view line : split(text, '\n')) {
    ++where.line;
    if (line.starts_with('#')) continue;
    if (!header) {
      header = header_in(line, where);
      continue;
    }
    const std::vector<std::string> cells = cells_of(line, header->separator);
    const std::vector<std::string>& names = header->names;
    // Files that were joined repeat their header.
    if (cells.empty() || header_in(line, where)) continue;
    if (cells.size() > names.size()) {
      throw InputError(where, "the row has {} cells, but the header names {}; check the separators",
                       cells.size(), names.size());
    }
    Value::Map row;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      row.emplace_back(names[i], Value::text(with_decimal_point(cells[i], header->separator),
                                             {where.source, where.line, names[i]}));
    }

    rows.push_back(Value::map(std::move(row), where));
  }
  if (!header) {
    throw InputError(input::place_of(source), "no line names the column '{}'; add a header",
                     landmark);
  }
  return rows;
}

Timing timing_of(const Value& row) {
  const Value& time = row.at("time_us");
  return {.work = work_of(row), .seconds = time.as_real(1e-3, 1e12) * 1e-6, .where = time.where()};
}

std::vector<Experiment> parse_timings(std::string_view text, const std::string& source) {
  return experiments_of(parse_csv(text, source), source);
}

std::vector<Experiment> experiments_of(const std::vector<Value>& rows, const std::string& source) {
  std::map<std::pair<int, int>, Experiment> by_size;
  for (const Value& row : rows) {
    const Timing timing = timing_of(row);
    const auto* lone = std::get_if<LoneTransfer>(&timing.work);
    const int ranks = lone == nullptr ? 1 : lone->rank_set.size;
    const auto nodes = static_cast<int>(ranks == 1 ? 1 : count_or(row, "nodes", 1));
    if (ranks % nodes != 0)
      throw InputError(row.where(), "{} ranks do not divide among {} nodes; give the total", ranks,
                       nodes);
    Experiment& experiment = by_size[{nodes, ranks}];
    experiment.source = source;
    experiment.scenario.cluster.world_size = ranks;
    if (nodes > 1) experiment.scenario.cluster.gpus_per_node = ranks / nodes;
    experiment.timings.push_back(timing);
  }
  if (by_size.empty())
    throw InputError(input::place_of(source),
                     "holds no timings; tools/measure.py writes such a table");
  std::vector<Experiment> experiments;
  experiments.reserve(by_size.size());
  for (auto& entry : by_size) experiments.push_back(std::move(entry.second));
  return experiments;
}

/// The record's scenario, with the versions that the record gives where the scenario has none.
static Value with_versions(const Value& record) {
  Value scenario = record.at("scenario");
  if (!scenario.is_map() || scenario.find("software")) return scenario;
  const auto copy = [&](Key key) {
    if (const Value* value = record.find_path(key)) scenario = scenario.with(key, *value);
  };
  std::ranges::for_each(keys::versions, copy);
  copy(keys::date);
  return scenario;
}

std::vector<Case> parse_cases(std::string_view text, const std::string& source,
                              const Library& library) {
  input::check_length(text, max_measurement_bytes, source);
  std::vector<Case> cases;
  for (const Value& record : records_in(text, input::place_of(source))) {
    const Value *id = record.find("id"), *family = record.find("family");
    Case& added = cases.emplace_back();
    added.id = id == nullptr ? record.where().describe() : id->as_text();
    added.family = family == nullptr ? source : family->as_text();
    added.scenario = importers::load_scenario({.document = with_versions(record)}, library);
    read_measured(record.at("measured"), added);
  }
  if (cases.empty())
    throw InputError(input::place_of(source), "holds no cases; write one JSON object on each line");
  return cases;
}

std::vector<Case> read_cases(const std::vector<std::string>& paths, const Library& library) {
  std::vector<Case> cases;
  for (const std::string& path : paths) {
    const std::vector<Case> own =
        parse_cases(input::read_text(path), input::source_name(path), library);
    cases.insert(cases.end(), own.begin(), own.end());
  }
  return cases;
}

}  // namespace shardsim::study
