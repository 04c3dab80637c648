// Every result is written under a temporary name and renamed, so that a failure, a full disk or a
// kill never damages an earlier file.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace shardsim::store {

/// Throws InputError unless a file can be put at `path`. Commands ask before they do the work.
void check_writable(const std::string& path);

/// For a program's `main`: Ctrl-C and its like leave no temporary file, and a limit on the size of
/// files becomes an error of the write.
void remove_temporaries_on_signals();
/// The handler that it installs, for another handler to end with.
void remove_temporaries_and_raise(int signal);

/// A file that appears whole on `commit`, or not at all. A device, a pipe or an open
/// descriptor such as /dev/stdout is written directly.
class AtomicFile {
 public:
  /// Throws as `check_writable` does.
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // These throw std::system_error when the disk refuses.
  void write(std::string_view bytes);
  /// Puts all that was written on the disk, so that `commit` needs no more room.
  void flush();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::string path_, temporary_;
  std::FILE* file_ = nullptr;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace shardsim::store
