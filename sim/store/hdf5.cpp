#include "sim/store/hdf5.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <mutex>
#include <type_traits>

#include <boost/crc.hpp>
#include <hdf5.h>

#include "sim/base/version.hpp"
#include "sim/report/json.hpp"

namespace shardsim::store {
namespace {

static_assert(std::is_same_v<hid_t, std::int64_t>);

constexpr int format_version = 1;
/// Smaller datasets live in their headers, which have checksums of their own.
constexpr std::size_t compact_bytes = 4 * KiB;
constexpr std::size_t chunk_bytes = 512 * KiB;
constexpr std::size_t linked_bytes = 16 * KiB;

/// The library is built without locks on most systems.
[[nodiscard]] std::unique_lock<std::mutex> lock_library() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

template <typename Status>
Status checked(Status status) {
  if (status < 0) throw std::runtime_error("the HDF5 library could not build the file");
  return status;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  ~Handle() {
    if (id_ != H5I_INVALID_HID) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

Handle text_type(std::size_t width) {
  Handle type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, width));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

/// The enumeration that h5py reads as a boolean.
Handle boolean_type() {
  Handle type(H5Tenum_create(H5T_NATIVE_INT8));
  const std::int8_t no = 0, yes = 1;
  checked(H5Tenum_insert(type, "FALSE", &no));
  checked(H5Tenum_insert(type, "TRUE", &yes));
  return type;
}

/// Creation properties without time stamps, so that equal results give equal files.
Handle undated(hid_t kind) {
  Handle properties(H5Pcreate(kind));
  checked(H5Pset_obj_track_times(properties, false));
  return properties;
}

void make_parents(hid_t file, const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos;
       end = path.find('/', end + 1)) {
    const std::string group = path.substr(0, end);
    if (checked(H5Lexists(file, group.c_str(), H5P_DEFAULT)) > 0) continue;
    const Handle made(
        H5Gcreate2(file, group.c_str(), H5P_DEFAULT, undated(H5P_GROUP_CREATE), H5P_DEFAULT));
  }
}

void put_attribute(hid_t object, const std::string& name, hid_t type, const void* data) {
  const Handle scalar(H5Screate(H5S_SCALAR));
  const Handle attribute(H5Acreate2(object, name.c_str(), type, scalar, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Awrite(attribute, type, data));
}

void put_text(hid_t object, const std::string& name, const char* text) {
  put_attribute(object, name, text_type(H5T_VARIABLE), static_cast<const void*>(&text));
}

const char* units_of(std::string_view path) {
  static constexpr std::array<std::pair<std::string_view, const char*>, 7> by_ending{{
      {"_bytes", "B"},
      {"_s", "s"},
      {"hours", "h"},
      {"hours_low", "h"},
      {"hours_high", "h"},
      {"flops_per_step", "FLOP"},
      {"tokens_per_s_per_gpu", "tokens/s"},
  }};
  for (const auto& [ending, units] : by_ending) {
    if (path.ends_with(ending)) return units;
  }
  return "";
}

Handle layout_for(hid_t type, std::size_t count) {
  const std::size_t width = H5Tget_size(type);
  Handle layout = undated(H5P_DATASET_CREATE);
  if (count * width <= compact_bytes) {
    if (count > 0) checked(H5Pset_layout(layout, H5D_COMPACT));
    return layout;
  }
  const hsize_t chunk = std::clamp<std::size_t>(chunk_bytes / width, 1, count);
  checked(H5Pset_chunk(layout, 1, &chunk));
  if (H5Tget_class(type) != H5T_STRING) checked(H5Pset_shuffle(layout));
  checked(H5Pset_deflate(layout, 1));
  checked(H5Pset_fletcher32(layout));
  return layout;
}

Count integer_of(const Value& value) {
  return value.as_count(std::numeric_limits<Count>::min(), std::numeric_limits<Count>::max());
}

double real_of(const Value& value) { return value.as_real(-1e308, 1e308); }

std::string text_of(const Value& value) {
  if (value.is_null()) return {};
  return value.kind() == Value::Kind::text ? value.as_text() : report::to_json(value);
}

template <typename Convert>
auto each(const std::vector<Value>& cells, Convert convert) {
  std::vector<std::invoke_result_t<Convert, const Value&>> values;
  values.reserve(cells.size());
  for (const Value& cell : cells) values.push_back(convert(cell));
  return values;
}

hid_t create_in_memory(const void* owner) {
  const auto lock = lock_library();
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, MiB, false));
  checked(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_V18));
  // The name only tells open files apart; nothing is written under it.
  const std::string name = fmt::format("/shardsim/memory/{}", owner);
  const hid_t file =
      checked(H5Fcreate(name.c_str(), H5F_ACC_TRUNC, undated(H5P_FILE_CREATE), access));
  // Objects get the newer headers, which have checksums. The superblock must not, because
  // H5Fget_file_image changes it without renewing its checksum (HDF5 1.10).
  checked(H5Fset_libver_bounds(file, H5F_LIBVER_V18, H5F_LIBVER_V18));
  return file;
}

}  // namespace

Hdf5File::Hdf5File(const std::string& scenario) : file_(create_in_memory(this)) {
  attribute("/", "format", Value::text("shardsim"));
  attribute("/", "format_version", Value::integer(format_version));
  attribute("/", "version", Value::text(version()));
  attribute("/", "scenario", Value::text(scenario));
}

Hdf5File::~Hdf5File() {
  const auto lock = lock_library();
  H5Fclose(file_);
}

void Hdf5File::attribute(const std::string& group, const std::string& name, const Value& value) {
  const auto lock = lock_library();
  if (group != "/") make_parents(file_, group + "/");
  const Handle object(H5Gopen2(file_, group.c_str(), H5P_DEFAULT));
  if (value.kind() == Value::Kind::integer) {
    const Count number = integer_of(value);
    put_attribute(object, name, H5T_NATIVE_INT64, &number);
  } else if (value.kind() == Value::Kind::real) {
    const double number = real_of(value);
    put_attribute(object, name, H5T_NATIVE_DOUBLE, &number);
  } else {
    // Text of variable length lies outside the headers, and HDF5 has no checksum for it.
    const std::string text = text_of(value);
    put_text(object, name, text.c_str());
    boost::crc_32_type crc;
    crc.process_bytes(text.data(), std::min(text.size(), text.find('\0')));
    const Count checksum = crc.checksum();
    put_attribute(object, name + "_crc32", H5T_NATIVE_INT64, &checksum);
  }
}

void Hdf5File::dataset(const std::string& path, std::span<const std::int64_t> values) {
  const auto lock = lock_library();
  write(path, H5T_NATIVE_INT64, values.data(), values.size());
}

void Hdf5File::dataset(const std::string& path, std::span<const std::int32_t> values) {
  const auto lock = lock_library();
  write(path, H5T_NATIVE_INT32, values.data(), values.size());
}

void Hdf5File::dataset(const std::string& path, std::span<const double> values) {
  const auto lock = lock_library();
  write(path, H5T_NATIVE_DOUBLE, values.data(), values.size());
}

void Hdf5File::dataset(const std::string& path, const std::vector<bool>& values) {
  const std::vector<std::int8_t> flags(values.begin(), values.end());
  const auto lock = lock_library();
  write(path, boolean_type(), flags.data(), flags.size());
}

void Hdf5File::dataset(const std::string& path, std::span<const std::string_view> values) {
  std::size_t width = 1;
  for (const std::string_view text : values) width = std::max(width, text.size() + 1);
  std::string padded(width * values.size(), '\0');
  for (std::size_t i = 0; i < values.size(); ++i) values[i].copy(&padded[i * width], width);
  const auto lock = lock_library();
  write(path, text_type(width), padded.data(), values.size());
}

void Hdf5File::write(const std::string& path, hid_t type, const void* data, std::size_t count) {
  const std::string_view bytes(static_cast<const char*>(data), count * H5Tget_size(type));
  const char* units = units_of(path);
  make_parents(file_, path);
  if (bytes.size() >= linked_bytes) {
    // Ranks that were simulated apart often did the same things.
    const std::string digest = fmt::format("{} {} {}", path.substr(path.rfind('/') + 1), count,
                                           std::hash<std::string_view>()(bytes));
    if (const auto [first, added] = written_.emplace(digest, path); !added) {
      checked(H5Lcreate_hard(file_, first->second.c_str(), file_, path.c_str(), H5P_DEFAULT,
                             H5P_DEFAULT));
      return;
    }
  }
  const hsize_t extent = count;
  const Handle space(H5Screate_simple(1, &extent, nullptr));
  const Handle dataset(H5Dcreate2(file_, path.c_str(), type, space, H5P_DEFAULT,
                                  layout_for(type, count), H5P_DEFAULT));
  if (count > 0) checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
  if (*units != '\0' && H5Tget_class(type) != H5T_STRING) put_text(dataset, "units", units);
}

std::string Hdf5File::image() const {
  const auto lock = lock_library();
  checked(H5Fflush(file_, H5F_SCOPE_GLOBAL));
  std::string bytes(checked(H5Fget_file_image(file_, nullptr, 0)), '\0');
  checked(H5Fget_file_image(file_, bytes.data(), bytes.size()));
  return bytes;
}

void write_column(Hdf5File& file, const std::string& path, const std::vector<Value>& cells,
                  Value::Kind kind_if_empty) {
  using enum Value::Kind;
  const auto only = [&](auto... kinds) {
    if (cells.empty()) return ((kind_if_empty == kinds) || ...);
    return std::all_of(cells.begin(), cells.end(),
                       [=](const Value& cell) { return ((cell.kind() == kinds) || ...); });
  };
  if (only(integer)) {
    file.dataset(path, each(cells, integer_of));
  } else if (only(integer, real, null)) {
    file.dataset(path, each(cells, [](const Value& cell) {
                   return cell.is_null() ? std::numeric_limits<double>::quiet_NaN() : real_of(cell);
                 }));
  } else if (only(boolean, null)) {
    file.dataset(path,
                 each(cells, [](const Value& cell) { return !cell.is_null() && cell.as_bool(); }));
  } else {
    const std::vector<std::string> texts = each(cells, text_of);
    file.dataset(path, std::vector<std::string_view>(texts.begin(), texts.end()));
  }
}

void write_table(Hdf5File& file, const std::string& group, const std::vector<Column>& columns) {
  Value::List names;
  for (const Column& column : columns) {
    write_column(file, group + "/" + column.name, column.cells, column.kind_if_empty);
    names.push_back(Value::text(column.name));
  }
  file.attribute(group, "columns", Value::list(std::move(names)));
}

}  // namespace shardsim::store
