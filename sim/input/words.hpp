#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace shardsim::input {

/// The words of a line of a terminal's output, between any runs of spaces and tabs.
inline std::vector<std::string_view> words_of(std::string_view line) {
  constexpr std::string_view blank = " \t";
  std::vector<std::string_view> words;
  for (std::size_t at = line.find_first_not_of(blank); at < line.size();
       at = line.find_first_not_of(blank, at)) {
    const std::size_t end = std::min(line.find_first_of(blank, at), line.size());
    words.push_back(line.substr(at, end - at));
    at = end;
  }
  return words;
}

}  // namespace shardsim::input
