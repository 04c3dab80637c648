#include "sim/report/sweep_report.hpp"

#include <algorithm>
#include <limits>

#include "sim/base/text.hpp"
#include "sim/report/prose.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::report {
namespace {

constexpr std::size_t most_rows = 200;
constexpr std::size_t most_texts = 20;

/// "world_size" for cluster.world_size, unless another varied key ends in the same.
std::string heading_of(const std::string& key, const study::Sweep& sweep) {
  const std::string ending = '.' + std::string(split(key, '.').back());
  const auto alike = std::count_if(sweep.axes().begin(), sweep.axes().end(),
                                   [&](const auto& axis) { return axis.key.ends_with(ending); });
  return alike > 1 || std::count(key.begin(), key.end(), '.') == 0 ? key
         : key.starts_with("strategy.options.")                    ? ending.substr(1)
                                                                   : key.substr(key.find('.') + 1);
}

std::vector<TextTable::Heading> headings_of(const study::Sweep& sweep, const std::string& unit) {
  using enum TextTable::Align;
  std::vector<TextTable::Heading> headings;
  for (const study::Sweep::Axis& axis : sweep.axes()) {
    const bool counts = axis.values.front().kind() == Value::Kind::integer;
    headings.push_back({heading_of(axis.key, sweep), counts ? right : left});
  }
  headings.insert(headings.end(), {{"verdict", left},
                                   {"needs GiB"},
                                   {"of"},
                                   {"nvidia-smi"},
                                   {"host GiB"},
                                   {"step"},
                                   {unit + "/s/GPU"},
                                   {"MFU"}});
  return headings;
}

class Cells {
 public:
  explicit Cells(const Value::List& cells) : cells_(cells) {}

  [[nodiscard]] std::string text(std::string_view name) const { return at(name).as_text(); }
  [[nodiscard]] double real(std::string_view name) const { return at(name).as_real(0, 1e308); }
  [[nodiscard]] std::string size(std::string_view name) const {
    return gibibytes(at(name).as_count(0, std::numeric_limits<Count>::max()));
  }

 private:
  [[nodiscard]] const Value& at(std::string_view name) const {
    const std::vector<std::string>& names = summary_columns();
    return cells_.at(std::find(names.begin(), names.end(), name) - names.begin());
  }

  const Value::List& cells_;
};

/// A job that fails has no speed, though the files give the one that it would have.
std::vector<std::string> figures_of(const Cells& cells) {
  const std::string device = cells.text("oom_device");
  const bool fits = device.empty();
  return {
      fits ? cells.text("verdict") : fmt::format("fails ({}, {})", device, cells.text("oom_phase")),
      cells.size("required_bytes"),
      cells.size("capacity_bytes"),
      fits ? cells.size("peak_device_bytes") : "-",
      cells.size("host_peak_bytes"),
      fits ? format_seconds(cells.real("step_time_s")) : "-",
      fits ? rounded(cells.real("tokens_per_s_per_gpu")) : "-",
      fits ? percent(cells.real("mfu"), 1) : "-"};
}

/// Gives the text's number from 1, or 0 where the tally is full.
std::size_t count_in(std::vector<std::pair<std::string, std::size_t>>& tally,
                     std::string_view text) {
  for (std::size_t i = 0; i < tally.size(); ++i) {
    if (tally[i].first != text) continue;
    ++tally[i].second;
    return i + 1;
  }
  if (tally.size() == most_texts) return 0;
  tally.emplace_back(text, 1);
  return tally.size();
}

std::string points_text(std::size_t count) {
  return with_commas(static_cast<Count>(count)) + (count == 1 ? " point" : " points");
}

}  // namespace

SweepReport::SweepReport(const study::Sweep& sweep, std::string unit)
    : unit_(std::move(unit)), table_(headings_of(sweep, unit_)) {}

void SweepReport::add(const Value& point, const Value::List& summary, const std::string& warnings) {
  const Cells cells(summary);
  const std::string error = cells.text("error");
  std::size_t note = 0;
  if (!error.empty()) {
    ++invalid_;
    if (error.starts_with(study::internal_error)) ++defects_;
    note = count_in(errors_, error);
  } else if (cells.text("verdict") == "marginal") {
    ++marginal_;
  } else if (cells.text("verdict") == "fits") {
    ++fitting_;
    note_fitting(point, static_cast<Count>(cells.real("world_size")));
    if (const double rate = cells.real("tokens_per_s_per_gpu"); rate > best_rate_) {
      best_rate_ = rate;
      best_ = point;
    }
  }
  for (const std::string_view warning : split(warnings, '\n')) {
    if (!warning.empty()) count_in(warnings_, warning);
  }
  if (++points_ > most_rows) return;

  std::vector<std::string> row;
  for (const auto& [key, value] : point.entries()) row.push_back(plain_text(value));
  if (error.empty()) {
    for (std::string& figure : figures_of(cells)) row.push_back(std::move(figure));
  } else {
    row.push_back(note > 0 ? fmt::format("invalid [{}]", note) : "invalid: " + error);
  }
  table_.add(std::move(row));
}

void SweepReport::note_fitting(const Value& point, Count gpus) {
  std::vector<std::string> others;
  for (const auto& [key, value] : point.entries()) {
    if (key != keys::world_size && key != keys::nodes)
      others.push_back(key + '=' + plain_text(value));
  }
  if (others.size() == point.entries().size()) return;
  const std::string settings = joined({others.begin(), others.end()});
  const auto known = std::ranges::find(fewest_gpus_, settings, &Tally::value_type::first);
  const auto count = static_cast<std::size_t>(gpus);
  if (known != fewest_gpus_.end()) {
    known->second = std::min(known->second, count);
  } else if (fewest_gpus_.size() <= most_texts) {
    fewest_gpus_.emplace_back(settings, count);
  }
}

std::string SweepReport::smallest_lines() const {
  if (fewest_gpus_.empty() || fewest_gpus_.size() > most_texts) return {};
  std::string text = "The smallest cluster that fits with room to spare:\n";
  for (const auto& [settings, gpus] : fewest_gpus_) {
    text += paragraph("  ", fmt::format("{} GPU{}{}{}", gpus, gpus == 1 ? "" : "s",
                                        settings.empty() ? "" : " with ", settings));
  }
  return text;
}

std::string SweepReport::tally_line() const {
  std::vector<std::string> parts;
  const std::size_t failing = points_ - fitting_ - marginal_ - invalid_;
  for (const auto& [count, words] : {std::pair{fitting_, "fitting"},
                                     {marginal_, "marginal"},
                                     {failing, "failing"},
                                     {invalid_, "invalid"}}) {
    if (count > 0) parts.push_back(with_commas(static_cast<Count>(count)) + ' ' + words);
  }
  return paragraph(points_text(points_) + ": ", parts);
}

std::string SweepReport::text() const {
  std::string text = table_.text();
  if (points_ > most_rows) {
    text += fmt::format("... and {} more, which -o, --csv and --json give\n",
                        points_text(points_ - most_rows));
  }
  text += "\nnvidia-smi also counts the allocator's cache, which gives way when memory is short.\n";
  for (std::size_t i = 0; i < errors_.size(); ++i) {
    text += paragraph(fmt::format("[{}] ", i + 1), errors_[i].first);
  }
  text += tally_line();
  if (best_.is_null() || points_ == 1) return text;
  text += smallest_lines();
  std::vector<std::string> settings;
  for (const auto& [key, value] : best_.entries())
    settings.push_back(key + '=' + plain_text(value));
  return text + paragraph(fmt::format("Most {}/s per GPU with room to spare: ", unit_), settings);
}

std::vector<std::string> SweepReport::warnings() const {
  std::vector<std::string> texts;
  texts.reserve(warnings_.size());
  for (const auto& [text, count] : warnings_) {
    texts.push_back(count == points_ ? text : fmt::format("{} ({})", text, points_text(count)));
  }
  return texts;
}

}  // namespace shardsim::report
