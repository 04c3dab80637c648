// The file is a line that names the sweep, then records. A record that a kill or a full disk has
// cut short fails its checksum, and is dropped with all that follows it.
#include "sim/store/journal.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace shardsim::store {

struct Journal::Header {
  std::uint64_t checksum = 0;  ///< Of the rest of the record.
  std::uint64_t index = 0;
  std::uint32_t json_size = 0, scalars_size = 0;
};

namespace {

constexpr std::size_t longest_identity = 256;
/// The kernel keeps what a killed process wrote. This bounds what a power cut loses.
constexpr std::chrono::seconds sync_period(2);

template <typename Plain>
void put(std::string& bytes, const Plain& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <typename Plain>
Plain take(std::string_view& bytes) {
  Plain value;
  ensure(bytes.size() >= sizeof value, "a journal's record is whole");
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

std::uint64_t checksum_of(std::string_view record) {
  return std::hash<std::string_view>()(record.substr(sizeof(std::uint64_t)));
}

/// Its kind, the size of its contents, and the contents.
void put_scalar(std::string& bytes, const Value& value) {
  using enum Value::Kind;
  using Limits = std::numeric_limits<Count>;
  std::string contents;
  if (value.kind() == boolean) put(contents, value.as_bool());
  if (value.kind() == integer) put(contents, value.as_count(Limits::min(), Limits::max()));
  if (value.kind() == real) put(contents, value.as_real(-1e308, 1e308));
  if (value.kind() == text) contents = value.as_text();
  put(bytes, value.kind());
  put(bytes, static_cast<std::uint32_t>(contents.size()));
  bytes += contents;
}

struct Scalar {
  Value::Kind kind{};
  std::string_view contents;

  Value value() {
    using enum Value::Kind;
    if (kind == boolean) return Value::boolean(take<bool>(contents));
    if (kind == integer) return Value::integer(take<Count>(contents));
    if (kind == real) return Value::real(take<double>(contents));
    return kind == text ? Value::text(std::string(contents)) : Value();
  }
};

Scalar take_scalar(std::string_view& bytes) {
  const auto kind = take<Value::Kind>(bytes);
  const auto size = take<std::uint32_t>(bytes);
  const Scalar scalar{kind, bytes.substr(0, size)};
  bytes.remove_prefix(scalar.contents.size());
  return scalar;
}

}  // namespace

Journal::Record::Record(std::size_t index, std::string_view json, const Value::List& scalars) {
  std::string encoded;
  for (const Value& scalar : scalars) put_scalar(encoded, scalar);
  put(bytes, Header{0, index, static_cast<std::uint32_t>(json.size()),
                    static_cast<std::uint32_t>(encoded.size())});
  bytes.append(json).append(encoded);
  const std::uint64_t checksum = checksum_of(bytes);
  std::memcpy(bytes.data(), &checksum, sizeof checksum);
}

Journal::Journal(std::string path, std::size_t points) : path_(std::move(path)), places_(points) {
  if (path_.empty()) {
    const char* folder = std::getenv("TMPDIR");
    path_ = fmt::format("{}/shardsim-XXXXXX", folder ? folder : "/tmp");
    file_ = mkstemp(path_.data());
    if (file_ < 0) fail();
    remove();
    return;
  }
  file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file_ < 0) fail();
  try {
    if (flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError({}, "another sweep is writing '{}'; wait for it, or choose another name",
                       path_);
    }
    recover();
  } catch (...) {
    close(file_);
    throw;
  }
}

Journal::~Journal() { close(file_); }

void Journal::recover() {
  const std::int64_t size = lseek(file_, 0, SEEK_END);
  const std::string first = read(0, std::min<std::size_t>(size, longest_identity));
  const std::size_t line_end = first.find('\n');
  if (line_end == std::string::npos) return;
  identity_ = first.substr(0, line_end);
  end_ = static_cast<std::int64_t>(line_end) + 1;
  while (end_ + std::int64_t{sizeof(Header)} <= size) {
    const std::string start = read(end_, sizeof(Header));
    std::string_view view = start;
    const auto header = take<Header>(view);
    const std::int64_t length =
        std::int64_t{sizeof header} + header.json_size + header.scalars_size;
    if (end_ + length > size || checksum_of(read(end_, length)) != header.checksum) break;
    if (header.index < places_.size()) note(header);
    end_ += length;
  }
}

void Journal::start(const std::string& identity) {
  if (ftruncate(file_, 0) != 0) fail();
  places_.assign(places_.size(), {});
  finished_ = 0;
  end_ = 0;
  append(identity + '\n');
  end_ = std::ssize(identity) + 1;
  identity_ = identity;
}

void Journal::add(const Record& record) {
  append(record.bytes);
  std::string_view bytes = record.bytes;
  note(take<Header>(bytes));
  end_ += std::ssize(record.bytes);
  const auto now = std::chrono::steady_clock::now();
  if (identity_.empty() || now - synced_ < sync_period) return;
  if (fsync(file_) != 0) fail();
  synced_ = now;
}

void Journal::forget_points_without_json() {
  for (Place& place : places_) {
    if (place.offset == 0 || place.json_size > 0) continue;
    place = {};
    --finished_;
  }
}

void Journal::remove() { unlink(path_.c_str()); }

/// The record begins at `end_`.
void Journal::note(const Header& header) {
  if (!has(header.index)) ++finished_;
  places_[header.index] = {end_ + std::int64_t{sizeof header}, header.json_size,
                           header.scalars_size};
}

void Journal::append(std::string_view bytes) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(file_, bytes.data() + done, bytes.size() - done, end_ + done);
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) done += written;
  }
}

std::string Journal::read(std::int64_t offset, std::size_t size) const {
  std::string bytes(size, '\0');
  if (pread(file_, bytes.data(), size, offset) != std::ssize(bytes)) {
    throw std::runtime_error(fmt::format("cannot read '{}'", path_));
  }
  return bytes;
}

std::string Journal::json(std::size_t index) const {
  return read(places_[index].offset, places_[index].json_size);
}

std::string Journal::encoded_scalars(std::size_t index) const {
  const Place& place = places_[index];
  return read(place.offset + place.json_size, place.scalars_size);
}

Value::List Journal::scalars(std::size_t index) const {
  const std::string encoded = encoded_scalars(index);
  Value::List values;
  for (std::string_view rest = encoded; !rest.empty();) values.push_back(take_scalar(rest).value());
  return values;
}

Value Journal::scalar(std::size_t index, std::size_t column) const {
  const std::string encoded = encoded_scalars(index);
  std::string_view rest = encoded;
  for (std::size_t skipped = 0; skipped < column; ++skipped) take_scalar(rest);
  return take_scalar(rest).value();
}

void Journal::fail() const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), fmt::format("cannot write '{}'", path_));
}

}  // namespace shardsim::store
