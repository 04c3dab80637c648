#include "sim/input/file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "sim/base/text.hpp"

namespace shardsim::input {
namespace {

void append_utf8(std::string& text, char32_t code) {
  const auto put = [&text](char32_t byte) { text += static_cast<char>(byte); };
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<char32_t, 4> lead{0x00, 0xc0, 0xe0, 0xf0};
  put(lead[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) put(0x80 | (code >> (6 * i) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(text, (code & ~0x7ffU) == 0xd800 ? 0xfffd : code);
  }
  return text;
}

/// The length of the well-formed UTF-8 character that `bytes` starts with, or 0 (RFC 3629).
std::size_t utf8_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
  }
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool no_character = (lead == 0xed && second > 0x9f) || (lead == 0xf4 && second > 0x8f);
  return overlong || no_character ? 0 : length;
}

/// The length of the "ESC [ parameters letter" sequence that `text` starts with (ECMA-48).
std::size_t escape_length(std::string_view text) {
  std::size_t end = 2;
  while (end < text.size() && text[end] >= 0x20 && text[end] < 0x40) ++end;
  return std::min(end + 1, text.size());
}

std::string tidy(std::string_view rest) {
  std::string text;
  text.reserve(rest.size());
  while (!rest.empty()) {
    std::size_t length = utf8_length(rest);
    if (length == 0) {
      const auto latin1 = static_cast<unsigned char>(rest[length++]);
      append_utf8(text, latin1 == 0xa0 ? ' ' : latin1);
    } else if (rest[0] == '\r') {
      length = std::min(rest.find_first_not_of('\r'), rest.size());
      if (length == rest.size() || rest[length] != '\n') text.append(length, '\n');
    } else if (rest[0] == '\x1b' && rest.starts_with("\x1b[")) {
      length = escape_length(rest);
    } else if (length == 1) {
      text += rest[0];
    } else if (rest.starts_with("\u00a0")) {
      text += ' ';
    } else if (!rest.starts_with("\ufeff") && !rest.starts_with("\u200b")) {
      text += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return text;
}

/// Blanks the fences of a Markdown block that is the whole text, so that lines keep their numbers.
void unfence(std::string& text) {
  const std::string_view content = trimmed(text);
  const std::size_t first_end = content.find('\n');
  if (!content.starts_with("```") || !content.ends_with("\n```")) return;
  const auto start = static_cast<std::size_t>(content.data() - text.data());
  text.erase(start + content.size() - 3);
  text.erase(start, first_end);
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

std::string decode_text(std::string_view bytes, const Where& where) {
  const bool two = bytes.size() >= 2;
  const bool little_endian = bytes.starts_with("\xff\xfe") || (two && bytes[1] == '\0');
  const bool big_endian = bytes.starts_with("\xfe\xff") || (two && bytes[0] == '\0');
  std::string text =
      little_endian || big_endian ? tidy(from_utf16(bytes, big_endian)) : tidy(bytes);
  if (text.ends_with('\x1a')) text.pop_back();  // DOS's end-of-file mark
  unfence(text);
  if (text.find('\0') != std::string::npos) {
    throw InputError(where, "found binary data; expected text in UTF-8 or UTF-16");
  }
  return text;
}

std::string read_text(const std::string& path, const Where& named_at) {
  const auto unreadable = [&] {
    const std::string reason = std::generic_category().message(errno);
    return InputError(named_at, "cannot read {}: {}; check the path", json_string(path), reason);
  };
  const std::unique_ptr<std::FILE, CloseFile> opened(path == "-" ? nullptr
                                                                 : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  if (!file) throw unreadable();
  const Where place = place_of(source_name(path));
  std::string bytes;
  std::array<char, 16 * KiB> chunk{};
  while (const std::size_t length = std::fread(chunk.data(), 1, chunk.size(), file)) {
    bytes.append(chunk.data(), length);
    check_length(bytes, max_file_bytes, *place.source);
  }
  if (std::ferror(file)) throw unreadable();
  return decode_text(bytes, place);
}

void check_length(std::string_view text, Bytes limit, const std::string& source) {
  if (std::ssize(text) <= limit) return;
  throw InputError(place_of(source),
                   "the file is over the limit of {} MiB; check that it is the right one",
                   limit / MiB);
}

std::string source_name(const std::string& path) { return path == "-" ? "standard input" : path; }

Where place_of(std::string source) {
  return {.source = std::make_shared<const std::string>(std::move(source))};
}

std::string path_from(const Where& named_at, const std::string& path) {
  if (path.starts_with("~/")) {
    if (const char* home = std::getenv("HOME")) return home + path.substr(1);
  }
  // Flags and presets name no folder, so their paths start from the working directory.
  const std::size_t slash = named_at.source ? named_at.source->rfind('/') : std::string::npos;
  if (path.starts_with('/') || slash == std::string::npos) return path;
  return named_at.source->substr(0, slash + 1) + path;
}

}  // namespace shardsim::input
