// HDF5 files of plain one-dimensional datasets. docs/results.md gives their layout.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim::store {

/// Built in memory and saved in one piece, because the library does not survive a failed write.
/// Groups on a path are made as needed. Different files may be built on different threads.
class Hdf5File {
 public:
  /// Starts with the root attributes that every shardsim file has. `scenario` is as `show`
  /// prints it.
  explicit Hdf5File(const std::string& scenario);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  /// An attribute of a group: an integer, a real or text; anything else as JSON text. Text
  /// gets a checksum beside it, NAME_crc32.
  void attribute(const std::string& group, const std::string& name, const Value& value);

  // The `units` attribute follows from the name: `_bytes` is in B, `_s` in s, and so on.
  void dataset(const std::string& path, std::span<const std::int64_t> values);
  void dataset(const std::string& path, std::span<const std::int32_t> values);
  void dataset(const std::string& path, std::span<const double> values);
  void dataset(const std::string& path, const std::vector<bool>& values);
  /// Fixed-width UTF-8, which compresses; variable-length text does not.
  void dataset(const std::string& path, std::span<const std::string_view> values);

  /// The bytes of the file so far.
  [[nodiscard]] std::string image() const;

 private:
  void write(const std::string& path, std::int64_t type, const void* data, std::size_t count);

  std::int64_t file_;
  /// Large datasets by a digest of their contents: a repeat becomes a hard link.
  std::map<std::string, std::string> written_;
};

/// One column of a table, in the narrowest of boolean, integer, real and text that holds every
/// cell. A null is false, NaN or empty; lists and mappings are JSON text.
void write_column(Hdf5File& file, const std::string& path, const std::vector<Value>& cells,
                  Value::Kind kind_if_empty = Value::Kind::integer);

struct Column {
  std::string name;
  std::vector<Value> cells;
  Value::Kind kind_if_empty = Value::Kind::integer;
};

/// Each column under `group`, and their order as its attribute `columns`.
void write_table(Hdf5File& file, const std::string& group, const std::vector<Column>& columns);

}  // namespace shardsim::store
