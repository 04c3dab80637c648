// replay_seeds FOLDER: gives every seed to its fuzz target, without libFuzzer. A crash or a broken
// invariant ends the program.
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include <fmt/core.h>

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv);
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  int seeds = 0;
  for (const auto& folder : std::filesystem::directory_iterator(argv[1])) {
    std::string flag = "--target=" + folder.path().filename().string();
    std::array words{flag.data()};
    int count = 1;
    char** first = words.data();
    LLVMFuzzerInitialize(&count, &first);
    for (const auto& seed : std::filesystem::directory_iterator(folder)) {
      fmt::print(stderr, "{}\n", seed.path().string());
      std::ifstream file(seed.path(), std::ios::binary);
      const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
      ++seeds;
    }
  }
  return seeds > 0 ? 0 : 1;
}
