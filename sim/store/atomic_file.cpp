#include "sim/store/atomic_file.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <optional>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

#include "sim/base/error.hpp"

namespace shardsim::store {
namespace {

namespace fs = std::filesystem;

/// The temporary files that exist, where a signal handler can read them. A command has two at most.
std::array<std::atomic<const char*>, 8> temporaries;

void exchange_temporary(const char* from, const char* to) {
  for (std::atomic<const char*>& slot : temporaries) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

fs::file_status status_of(const fs::path& path) {
  std::error_code absent;
  return fs::status(path, absent);
}

/// A link is kept, and the file behind it replaced.
fs::path behind_links(const std::string& path) {
  std::error_code absent;
  const fs::path target = fs::canonical(path, absent);
  return absent ? fs::path(path) : target;
}

/// The open descriptor that `path` names. The shell may have led it to a file, to append to.
std::optional<int> descriptor_named(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (!path.starts_with(folder)) continue;
    int number = 0;
    const char* end = path.data() + path.size();
    const auto read = std::from_chars(path.data() + folder.size(), end, number);
    if (read.ec == std::errc() && read.ptr == end) return number;
  }
  return std::nullopt;
}

}  // namespace

void remove_temporaries_and_raise(int signal) {
  for (const std::atomic<const char*>& slot : temporaries) {
    if (const char* path = slot) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void remove_temporaries_on_signals() {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error, as a full disk is.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    // nohup's choice stands.
    if (std::signal(signal, remove_temporaries_and_raise) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void check_writable(const std::string& path) {
  if (const std::optional<int> descriptor = descriptor_named(path)) {
    const int flags = fcntl(*descriptor, F_GETFL);
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY) return;
    throw InputError({}, "cannot write '{}': it is not open for writing; name a file", path);
  }
  const fs::file_status status = status_of(path);
  if (path.empty() || fs::is_directory(status)) {
    throw InputError({}, "cannot write '{}': give the name of a file, not of a folder", path);
  }
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) {
    throw InputError({}, "cannot write '{}': it is read-only; choose another name", path);
  }
  if (fs::is_other(status)) return;
  const fs::path target = behind_links(path);
  const std::string folder = target.has_parent_path() ? target.parent_path().string() : ".";
  if (!fs::is_directory(status_of(folder))) {
    throw InputError({}, "cannot write '{}': there is no folder '{}'; create it first", path,
                     folder);
  }
  if (access(folder.c_str(), W_OK) != 0) {
    throw InputError({}, "cannot write '{}': the folder '{}' is read-only; choose another", path,
                     folder);
  }
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  check_writable(path);
  if (const std::optional<int> descriptor = descriptor_named(path)) {
    std::fflush(stdout);
    file_ = fdopen(dup(*descriptor), "wb");
  } else if (fs::is_other(status_of(path))) {
    file_ = std::fopen(path.c_str(), "wb");
  } else {
    const fs::path target = behind_links(path);
    path_ = target.string();
    temporary_ = target.parent_path() / fmt::format(".shardsim-{:08x}.tmp", std::random_device()());
    exchange_temporary(nullptr, temporary_.c_str());
    file_ = std::fopen(temporary_.c_str(), "wbx");
    if (file_ == nullptr) exchange_temporary(temporary_.c_str(), nullptr);
  }
  if (file_ == nullptr) fail();
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
  exchange_temporary(temporary_.c_str(), nullptr);
}

void AtomicFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void AtomicFile::flush() {
  if (std::fflush(file_) != 0 || (!temporary_.empty() && fsync(fileno(file_)) != 0)) fail();
}

void AtomicFile::commit() {
  flush();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  if (temporary_.empty()) return;
  if (const fs::file_status earlier = status_of(path_); fs::exists(earlier)) {
    std::error_code unsupported;
    fs::permissions(temporary_, earlier.permissions(), unsupported);
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

void AtomicFile::fail() const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot write '{}'", path_));
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace shardsim::store
