// Follows one role's buffers through its streams with vector clocks, as a race detector does.
#pragma once

#include <array>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/program/program.hpp"

namespace shardsim::program {

class Hazards {
 public:
  explicit Hazards(const Program& program) : program_(program), events_(program.events) {}

  /// Takes any instruction but `call` and `repeat`.
  void follow(const Instruction& instruction, std::uint32_t frame);
  void end_section();
  /// What was found since this was last asked.
  std::vector<std::string> take_problems();

 private:
  /// For each stream, a number of pieces of its work.
  using Clock = std::array<std::int64_t, stream_count>;
  using Key = std::uint64_t;  ///< A buffer and, if it is framed, its frame.

  struct Allocation {
    Stream pool{};
    Clock accesses{}, writes{};  ///< The last on each stream.
    std::int64_t inherited = 0;  ///< The last work in `pool` on memory that this may have reused.
    std::array<bool, stream_count> recorded{};
  };
  /// Freed memory that another stream may still be using when its pool hands it out again.
  struct Loose {
    Key key = 0;
    Stream user{};
    std::int64_t work = 0;
    bool reused = false;
  };
  struct Lane {
    Clock known{};  ///< What is certain to end before its next work starts.
    std::vector<Loose> loose;
    std::int64_t last_on_freed = 0;
  };

  [[nodiscard]] Key key(std::uint32_t buffer, std::uint32_t frame) const;
  [[nodiscard]] const Buffer& buffer(Key key) const;
  void report(Key key, const std::string& problem);
  Allocation* find(Key key, const char* action);
  Clock& known(Stream stream);
  void occupy(Key key, const Allocation& allocation);
  void allocate(Key key, Stream stream);
  void free(Key key);
  void move(Key from, Key to);
  void work(Stream stream);
  void access(Key key, Stream stream, bool writes);
  void sync_device();

  const Program& program_;
  std::array<Lane, stream_count> lanes_;
  std::vector<Clock> events_;
  std::unordered_map<Key, Allocation> live_;
  std::vector<std::string> problems_;
};

}  // namespace shardsim::program
