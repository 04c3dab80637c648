#include "sim/input/file.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include "sim/base/text.hpp"

namespace shardsim::input {
namespace {

/// ICU names the Unicode encoding, with or without a byte order mark. Text that is in none is read
/// as Windows-1252, which includes Latin-1. Guesses among other code pages are switched off,
/// because on a few lines of settings they are wrong more often than right.
std::string to_utf8(std::string_view bytes) {
  constexpr int chance_confidence = 10;  // What ICU gives UTF-16 on any bytes at all.
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  const icu::LocalUEnumerationPointer all(
      ucsdet_getAllDetectableCharsets(detector.getAlias(), &status));
  while (const char* name = uenum_next(all.getAlias(), nullptr, &status)) {
    ucsdet_setDetectableCharset(detector.getAlias(), name,
                                static_cast<UBool>(std::string_view(name).starts_with("UTF-")),
                                &status);
  }
  const auto length = static_cast<std::int32_t>(bytes.size());
  const char* const start = bytes.data();
  ucsdet_setText(detector.getAlias(), start, length, &status);
  const UCharsetMatch* match = ucsdet_detect(detector.getAlias(), &status);
  const bool is_unicode =
      match != nullptr && ucsdet_getConfidence(match, &status) > chance_confidence;
  std::string text;
  return icu::UnicodeString(start, length,
                            is_unicode ? ucsdet_getName(match, &status) : "windows-1252")
      .toUTF8String(text);
}

/// The length of the "ESC [ parameters letter" sequence that `text` starts with (ECMA-48).
std::size_t escape_length(std::string_view text) {
  std::size_t end = 2;
  while (end < text.size() && text[end] >= 0x20 && text[end] < 0x40) ++end;
  return std::min(end + 1, text.size());
}

/// Undoes what editors, terminals and web pages add to text.
std::string tidy(std::string_view rest) {
  std::string text;
  text.reserve(rest.size());
  while (!rest.empty()) {
    std::size_t length = 1;
    if (rest[0] == '\r') {
      length = std::min(rest.find_first_not_of('\r'), rest.size());
      if (length == rest.size() || rest[length] != '\n') text.append(length, '\n');
    } else if (rest.starts_with("\x1b[")) {
      length = escape_length(rest);
    } else if (rest.starts_with("\u00a0")) {
      length = 2;
      text += ' ';
    } else if (rest.starts_with("\ufeff") || rest.starts_with("\u200b")) {
      length = 3;
    } else {
      text += rest[0];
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
  std::string text = tidy(to_utf8(bytes));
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
