// The finished points of a sweep, on disk from the moment that they finish and in any order.
// Memory holds only their places, so a sweep's size does not matter.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::store {

/// For one thread at a time. A disk that refuses throws std::system_error.
class Journal {
 public:
  /// A point, ready to be added.
  struct Record {
    Record(std::size_t index, std::string_view json, const Value::List& scalars);
    std::string bytes;
  };

  /// Opens or creates `path`, and reads the points that are whole; for an empty path, a temporary
  /// file without a name. Throws InputError if another process has it open.
  Journal(std::string path, std::size_t points);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  /// What the points belong to, as `start` was told; empty in a new file.
  [[nodiscard]] const std::string& identity() const { return identity_; }
  /// Forgets every point.
  void start(const std::string& identity);
  void add(const Record& record);
  /// Counts the points whose JSON is empty as still to do.
  void forget_points_without_json();
  /// Deletes the file, whose points stay readable.
  void remove();

  [[nodiscard]] std::size_t finished() const { return finished_; }
  [[nodiscard]] bool has(std::size_t index) const { return places_[index].offset > 0; }
  [[nodiscard]] std::string json(std::size_t index) const;
  [[nodiscard]] Value::List scalars(std::size_t index) const;
  [[nodiscard]] Value scalar(std::size_t index, std::size_t column) const;

 private:
  struct Header;
  struct Place {
    std::int64_t offset = 0;  ///< Of the JSON text, which the scalars follow.
    std::uint32_t json_size = 0, scalars_size = 0;
  };

  void recover();
  void note(const Header& header);
  void append(std::string_view bytes);
  [[nodiscard]] std::string read(std::int64_t offset, std::size_t size) const;
  [[nodiscard]] std::string encoded_scalars(std::size_t index) const;
  [[noreturn]] void fail() const;

  std::string path_, identity_;
  int file_ = -1;
  std::int64_t end_ = 0;
  std::vector<Place> places_;
  std::size_t finished_ = 0;
  std::chrono::steady_clock::time_point synced_;
};

}  // namespace shardsim::store
