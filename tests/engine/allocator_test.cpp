#include "sim/engine/allocator.hpp"

#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "sim/scenario/scenario.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/paths.hpp"

namespace shardsim::engine {
namespace {

/// The allocator as the engine drives it, on one stream unless told otherwise.
struct Gpu {
  explicit Gpu(const AllocatorSettings& settings = {}, Bytes memory = unlimited)
      : allocator(settings, memory, 10), capacity(memory) {}

  Chunk take(Bytes bytes, std::size_t stream = 0) {
    const Bytes size = allocator.rounded(bytes);
    const Chunk cached = allocator.reuse(size, stream);
    return cached != no<Chunk> ? cached : allocator.grow(size, stream, capacity);
  }
  void cache(std::initializer_list<Bytes> mebibytes) {
    std::vector<Chunk> held;
    for (const Bytes size : mebibytes) held.push_back(take(size * MiB));
    for (const Chunk chunk : held) allocator.free(chunk);
  }
  Bytes size_for(Bytes bytes) { return allocator[take(bytes)].size; }
  [[nodiscard]] Bytes reserved() const { return allocator.reserved(); }

  CachingAllocator allocator;
  Bytes capacity;
};

TEST_CASE("requests are rounded, and take segments of three sizes") {
  const auto [bytes, block, segment] = GENERATE(table<Bytes, Bytes, Bytes>({
      {1, 512, 2 * MiB},
      {MiB, MiB, 2 * MiB},
      {MiB + 1, MiB + 512, 20 * MiB},
      {10 * MiB, 10 * MiB, 10 * MiB},
      {10 * MiB + 1, 10 * MiB + 512, 12 * MiB},
      {11 * MiB, 12 * MiB, 12 * MiB},  // A remainder of 1 MiB is not split off.
  }));
  Gpu gpu;
  CHECK(gpu.size_for(bytes) == block);
  CHECK(gpu.reserved() == segment);
}

TEST_CASE("the size options") {
  CHECK(Gpu({.roundup_power2_divisions = 4}).size_for(1100 * MiB) == 1280 * MiB);
  CHECK(Gpu({.roundup_power2_divisions = 4}).size_for(1100) == 1536);
  CHECK(Gpu({.large_segment_size_mb = 64}).allocator.segment_size(2 * MiB) == 64 * MiB);
}

TEST_CASE("streams have their own pools, and one live block pins a segment") {
  Gpu gpu;
  gpu.cache({100});
  gpu.allocator.free(gpu.take(50 * MiB, 1));
  gpu.take(2 * MiB);
  CHECK(gpu.reserved() == 150 * MiB);
  gpu.allocator.release_cached();
  CHECK(gpu.reserved() == 100 * MiB);
}

TEST_CASE("max_split_size_mb keeps large blocks whole") {
  Gpu gpu({.max_split_size_mb = 64}, 500 * MiB);
  gpu.cache({100, 200});
  SECTION("a small request passes them over") {
    gpu.take(30 * MiB);
    CHECK(gpu.reserved() == 330 * MiB);
  }
  SECTION("a close fit is taken whole") { CHECK(gpu.size_for(82 * MiB) == 100 * MiB); }
  SECTION("a loose fit is refused") { CHECK(gpu.size_for(80 * MiB) == 80 * MiB); }
  SECTION("a full GPU gives back the smallest that is enough") {
    gpu.capacity = 320 * MiB;
    gpu.take(70 * MiB);
    CHECK(gpu.reserved() == 270 * MiB);
  }
  SECTION("or the largest ones") {
    gpu.take(250 * MiB);
    CHECK(gpu.reserved() == 250 * MiB);
  }
}

TEST_CASE("a memory fraction caps the reservation and arms garbage collection") {
  CHECK(Gpu({.per_process_memory_fraction = 0.5}, GiB).take(514 * MiB) == no<Chunk>);

  AllocatorSettings settings{.garbage_collection_threshold = 0.25};
  const bool armed = GENERATE(true, false);
  if (armed) settings.per_process_memory_fraction = 1;
  Gpu gpu(settings, 1000 * MiB);
  gpu.cache({100, 200});
  gpu.cache({200});
  gpu.take(300 * MiB);
  CHECK(gpu.reserved() == (armed ? 500 : 600) * MiB);  // The older 100 MiB go.
}

TEST_CASE("expandable segments grow by pages and give back holes") {
  Gpu gpu({.expandable_segments = true});
  gpu.cache({50});
  const Chunk first = gpu.take(70 * MiB);
  CHECK(gpu.reserved() == 80 * MiB);
  gpu.take(5 * MiB);
  gpu.allocator.free(first);
  gpu.allocator.release_cached();
  CHECK(gpu.reserved() == 20 * MiB);
  CHECK(gpu.allocator[gpu.take(65 * MiB)].address == 0);
  CHECK(gpu.reserved() == 80 * MiB);
}

TEST_CASE("live blocks never overlap, and all memory comes back") {
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  AllocatorSettings settings{.expandable_segments = GENERATE(false, true)};
  if (GENERATE(false, true)) settings.max_split_size_mb = 40;
  Gpu gpu(settings, 2 * GiB);
  std::map<std::pair<int, Bytes>, Chunk> live;
  bool sound = true;
  for (int step = 0; step < 4000; ++step) {
    if (!live.empty() && random() % 100 < 45) {
      const auto freed = std::next(live.begin(), Count(random() % live.size()));
      gpu.allocator.free(freed->second);
      live.erase(freed);
      continue;
    }
    const Bytes bytes = 1 + Bytes(random() % (Bytes{1} << (16 + random() % 12)));
    const Chunk chunk = gpu.take(bytes, random() % 2);
    if (chunk == no<Chunk>) {
      gpu.allocator.release_cached();
      continue;
    }
    const CachingAllocator::Block block = gpu.allocator[chunk];
    const auto after = live.lower_bound({block.pool, block.address + block.size});
    if (after != live.begin() && std::prev(after)->first.first == block.pool) {
      const CachingAllocator::Block& before = gpu.allocator[std::prev(after)->second];
      sound = sound && before.address + before.size <= block.address;
    }
    sound = sound && block.size >= bytes && gpu.reserved() <= gpu.capacity;
    live[{block.pool, block.address}] = chunk;
  }
  CHECK(sound);
  for (const auto& [place, chunk] : live) gpu.allocator.free(chunk);
  gpu.allocator.release_cached();
  CHECK(gpu.reserved() == 0);
}

// Traces recorded from PyTorch.

struct Row {
  std::string action;
  Bytes address = 0, size = 0;
  std::size_t stream = 0;
};

std::vector<Row> read_trace(const std::string& path) {
  std::ifstream file(path);
  std::vector<Row> rows;
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    std::istringstream fields(line);
    Row& row = rows.emplace_back();
    char comma = 0;
    std::getline(fields, row.action, ',') >> row.address >> comma >> row.size >> comma >>
        row.stream;
  }
  return rows;
}

/// Takes only the addresses of new segments, and their releases, from the trace.
struct Replay {
  void start_with(const Row& row) {
    Chunk chunk = std::prev(segments.upper_bound(row.address))->second;
    while (allocator[chunk].address + allocator[chunk].size <= row.address) {
      chunk = allocator[chunk].next;
    }
    const Chunk gap = chunk;
    if (allocator[gap].address < row.address) {
      allocator.claim(gap, row.address - allocator[gap].address);
      chunk = allocator[gap].next;
    }
    allocator.claim(chunk, row.size);
    if (gap != chunk) allocator.free(gap);
    live[row.address] = chunk;
  }

  void add_segment(const Row& row) {
    segments[row.address] =
        allocator.add_segment(row.address, row.size, row.stream, row.size > 2 * MiB);
  }

  void allocate(const Row& row) {
    const Bytes size = allocator.rounded(row.size);
    Chunk chunk = allocator.reuse(size, row.stream);
    REQUIRE((chunk == no<Chunk>) == (new_segment != nullptr));
    if (new_segment != nullptr) {
      REQUIRE(allocator.segment_size(size) == new_segment->size);
      add_segment(*std::exchange(new_segment, nullptr));
      chunk = allocator.reuse(size, row.stream);
    }
    REQUIRE(allocator[chunk].address == row.address);
    live[row.address] = chunk;
    ++addresses;
  }

  void follow(const Row& row) {
    if (row.action == "init_segment") add_segment(row);
    if (row.action == "init_block") start_with(row);
    if (row.action == "segment_alloc") new_segment = &row;
    if (row.action == "alloc") allocate(row);
    if (row.action == "free_completed") allocator.free(live.at(row.address));
    if (row.action == "segment_free") {
      REQUIRE(allocator[segments.at(row.address)].whole_segment());
      allocator.release_segment(segments.extract(row.address).mapped());
    }
  }

  CachingAllocator allocator{{}, unlimited, 10};
  std::map<Bytes, Chunk> segments, live;
  const Row* new_segment = nullptr;
  int addresses = 0;
};

TEST_CASE("every address of the plain traces is reproduced", "[shared]") {
  const auto [name, addresses] = GENERATE(table<std::string, int>({{"decomfl-train", 7946},
                                                                   {"cs336-full-step", 6771},
                                                                   {"ftcourse-finetune", 3505},
                                                                   {"offload-multistream", 3058}}));
  const auto path = test::shared_path("allocator-traces/" + name + ".csv");
  Replay replay;
  for (const Row& row : read_trace(path)) replay.follow(row);
  CHECK(replay.addresses == addresses);
}

TEST_CASE("the expandable traces reserve what PyTorch reserved", "[shared]") {
  const std::string name = GENERATE("expandable-a", "expandable-oom");
  const auto path = test::shared_path("allocator-traces/" + name + ".csv");
  Gpu gpu({.expandable_segments = true});
  std::map<Bytes, Chunk> live;
  Bytes mapped = 0;
  for (const Row& row : read_trace(path)) {
    if (row.action == "segment_map") mapped += row.size;
    if (row.action == "segment_unmap") {
      mapped -= row.size;
      gpu.allocator.release_cached();
    }
    if (row.action == "free_completed") gpu.allocator.free(live.at(row.address));
    if (row.action == "alloc") {
      live[row.address] = gpu.take(row.size);
      REQUIRE(gpu.reserved() == mapped);
    }
  }
  CHECK(gpu.reserved() > GiB);
}

}  // namespace
}  // namespace shardsim::engine
