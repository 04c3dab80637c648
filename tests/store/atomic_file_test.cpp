#include "sim/store/atomic_file.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>

#include "sim/base/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch.hpp"

namespace shardsim::store {
namespace {

namespace fs = std::filesystem;

/// A folder that holds one earlier result.
struct Folder {
  [[nodiscard]] std::string contents() const {
    std::ifstream file(result);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  [[nodiscard]] auto files() const { return std::distance(fs::directory_iterator(path), {}); }

  test::ScratchFolder scratch;
  fs::path result = scratch.write("result", "earlier");
  fs::path path = result.parent_path();
};

TEST_CASE_METHOD(Folder, "a file changes on commit and no sooner") {
  AtomicFile file(result);
  file.write(std::string(1 << 20, 'x'));
  CHECK(contents() == "earlier");
  file.commit();
  CHECK(contents().size() == 1 << 20);
  CHECK(files() == 1);
}

TEST_CASE_METHOD(Folder, "an abandoned file leaves nothing behind") {
  AtomicFile(result).write("later");
  CHECK(contents() == "earlier");
  CHECK(files() == 1);
}

TEST_CASE_METHOD(Folder, "links and permissions survive") {
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(result, owner_only);
  fs::create_symlink(result, path / "link");
  write_file(path / "link", "later");
  CHECK(fs::is_symlink(path / "link"));
  CHECK(contents() == "later");
  CHECK(fs::status(result).permissions() == owner_only);
}

TEST_CASE_METHOD(Folder, "a place where no file can go is bad input") {
  CHECK_THROWS_AS(check_writable(path), InputError);
  CHECK_THROWS_WITH(check_writable(path / "absent/result"), mentions("there is no folder"));
}

}  // namespace
}  // namespace shardsim::store
