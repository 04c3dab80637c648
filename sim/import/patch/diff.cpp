#include "sim/import/patch/diff.hpp"

#include <algorithm>
#include <fstream>
#include <span>
#include <sstream>
#include <vector>

#include "sim/input/file.hpp"

namespace shardsim::importers {
namespace {

using Lines = std::vector<std::string_view>;

constexpr std::size_t context_lines = 3;

/// Each with its line end.
Lines lines_of(std::string_view text) {
  Lines lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

struct DiffLine {
  char sign;
  std::size_t old_line, new_line;  ///< How many of each come before it.
};

/// At a difference, it skips as few lines as bring the two texts together again.
std::vector<DiffLine> compare(const Lines& before, const Lines& after) {
  std::vector<DiffLine> steps;
  for (std::size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    std::size_t removed = before.size() - i, added = after.size() - j;
    for (std::size_t skipped = 0; skipped < removed + added; ++skipped) {
      for (std::size_t k = 0; k <= skipped && skipped < removed + added; ++k) {
        if (i + k >= before.size() || j + skipped - k >= after.size()) continue;
        if (before[i + k] != after[j + skipped - k]) continue;
        removed = k;
        added = skipped - k;
      }
    }
    for (; removed > 0; --removed) steps.push_back({'-', i++, j});
    for (; added > 0; --added) steps.push_back({'+', i, j++});
    if (i < before.size()) steps.push_back({' ', i++, j++});
  }
  return steps;
}

std::string hunk_of(std::span<const DiffLine> steps, const Lines& bytes, const Lines& after) {
  const bool has_returns = !bytes.empty() && bytes.front().ends_with("\r\n");
  std::string body;
  std::size_t old_count = 0, new_count = 0;
  for (const DiffLine& step : steps) {
    std::string line(step.sign == '+' ? after[step.new_line] : bytes[step.old_line]);
    if (step.sign == '+' && has_returns && line.ends_with('\n')) line.insert(line.size() - 1, "\r");
    body += step.sign + line + (line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    old_count += step.sign == '+' ? 0 : 1;
    new_count += step.sign == '-' ? 0 : 1;
  }
  return fmt::format("@@ -{},{} +{},{} @@\n{}", steps.front().old_line + (old_count > 0 ? 1 : 0),
                     old_count, steps.front().new_line + (new_count > 0 ? 1 : 0), new_count, body);
}

}  // namespace

std::string unified_diff(const std::string& path, const std::optional<std::string>& before,
                         const std::string& after) {
  std::ostringstream file;
  if (before) file << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string stored = file.str(), decoded = before.value_or("");
  const Lines bytes = lines_of(stored), old_lines = lines_of(decoded), new_lines = lines_of(after);
  if (bytes.size() != old_lines.size() || stored.find('\0') != std::string::npos ||
      path.find_first_of("\t\n") != std::string::npos) {
    throw InputError(input::place_of(path),
                     "`patch` cannot change this file; save it as a plain file in UTF-8, or make "
                     "the change that `advise` describes by hand");
  }
  const std::vector<DiffLine> steps = compare(old_lines, new_lines);
  // A tab ends a name that has blanks in it.
  const std::string name = path + (path.find(' ') == std::string::npos ? "" : "\t");
  std::string diff = fmt::format("--- {}\n+++ {}\n", before ? name : "/dev/null", name);
  for (std::size_t first = 0; first < steps.size(); ++first) {
    if (steps[first].sign == ' ') continue;
    std::size_t last = first;
    for (std::size_t next = first; next < steps.size() && next <= last + 2 * context_lines + 1;
         ++next)
      if (steps[next].sign != ' ') last = next;
    const std::size_t begin = first - std::min(first, context_lines);
    const std::size_t end = std::min(last + context_lines + 1, steps.size());
    diff += hunk_of(std::span(steps).subspan(begin, end - begin), bytes, new_lines);
    first = last;
  }
  return diff;
}

}  // namespace shardsim::importers
