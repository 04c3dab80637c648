// Text files as people save and paste them.
#pragma once

#include <string>
#include <string_view>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"

namespace shardsim::input {

inline constexpr Bytes max_file_bytes = 16 * MiB;

/// UTF-8 with "\n" line ends, from UTF-8, UTF-16 or Latin-1 with any line ends. Byte order marks
/// and terminal escape codes are dropped, as is a Markdown fence round it all, and no-break spaces
/// become spaces. Refuses binary data.
std::string decode_text(std::string_view bytes, const Where& where);

/// The decoded text of a file, or of standard input for "-". Errors are laid at `named_at`.
std::string read_text(const std::string& path, const Where& named_at = {});

/// Refuses a text of more than `limit`, which is a whole number of MiB.
void check_length(std::string_view text, Bytes limit, const std::string& source);

/// The name that messages give to `path`.
std::string source_name(const std::string& path);

/// The place of a whole file or flag.
Where place_of(std::string source);

/// `path` as seen from the folder of the file that names it, with a leading `~` expanded.
std::string path_from(const Where& named_at, const std::string& path);

}  // namespace shardsim::input
