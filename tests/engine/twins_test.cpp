// Each fast path against its plain twin.
#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "sim/engine/fair_share.hpp"
#include "sim/engine/free_list.hpp"
#include "sim/engine/split_program.hpp"
#include "sim/program/verify.hpp"
#include "tests/engine/toy.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::engine {
namespace {

using cost::LinkId;
using cost::weight_unit;
using program::BlockId;
using enum TransferKind;

struct Dice {
  int below(int count) { return int(engine() % unsigned(count)); }
  bool one_in(int count) { return below(count) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(int(choices.size()))];
  }
  std::mt19937 engine;
};

TEST_CASE("a capped flow leaves its unused share to its neighbour") {
  const std::vector<Rate> links{24 * GBps};
  const Route route({{LinkId{0}, weight_unit}}, links);
  FairShare shares(links, 2);
  shares.add(0, route, 4 * GBps);
  shares.add(1, route, 100 * GBps);
  shares.solve();
  CHECK(shares.rate(1) == 20 * GBps);
  shares.remove(0);
  shares.solve();
  CHECK(shares.rate(1) == 24 * GBps);
}

TEST_CASE("a long flow gets the share of its tightest link, by weight") {
  const std::vector<Rate> links{12 * GBps, 10 * GBps};
  const Route both({{LinkId{0}, weight_unit}, {LinkId{1}, weight_unit}, {LinkId{0}, weight_unit}},
                   links);
  const Route first({{LinkId{0}, weight_unit}}, links), second({{LinkId{1}, weight_unit}}, links);
  FairShare shares(links, 3);
  shares.add(0, both, 100 * GBps);
  shares.add(1, first, 100 * GBps);
  shares.add(2, second, 100 * GBps);
  shares.solve();
  CHECK(shares.rate(0) == 4 * GBps);  // 12 / (2 + 1)
  CHECK(shares.rate(1) == 4 * GBps);
  CHECK(shares.rate(2) == 6 * GBps);  // 10 - 4
}

TEST_CASE("the incremental solve equals the full one") {
  Dice dice{std::mt19937(GENERATE(range(0, 100)))};
  // Tiny rates make ties and roundings common.
  const Rate scale = dice.pick<Rate>({1, 7, GBps});
  std::vector<Rate> links(2 + dice.below(10));
  for (Rate& rate : links) rate = scale * dice.pick({600, 600, 601, 900, 2000});
  std::vector<Route> routes;
  for (int flow = 0; flow < 16; ++flow) {
    std::vector<cost::Load> loads(dice.below(5));
    for (cost::Load& load : loads) {
      load = {LinkId(dice.below(int(links.size()))), weight_unit * dice.pick({3, 3, 1, 6, 20}) / 3};
    }
    routes.emplace_back(loads, links);
  }
  FairShare fast(links, routes.size()), plain(links, routes.size());
  std::vector<Rate> fast_rates(routes.size()), plain_rates(routes.size());
  std::vector<bool> running(routes.size());
  for (int step = 0; step < 300; ++step) {
    const int flow = dice.below(int(routes.size()));
    const Rate cap = scale * dice.pick({50, 150, 300, 5000});
    for (FairShare* shares : {&fast, &plain}) {
      running[flow] ? shares->remove(flow) : shares->add(flow, routes[flow], cap);
    }
    running[flow].flip();
    fast_rates[flow] = plain_rates[flow] = 0;
    if (dice.one_in(3)) continue;
    for (const std::uint32_t id : fast.solve()) fast_rates[id] = fast.rate(id);
    for (const std::uint32_t id : plain.solve_in_full()) plain_rates[id] = plain.rate(id);
    REQUIRE(fast_rates == plain_rates);
  }
}

/// A pipeline of stages, each split by two more axes. Every role issues its shared transfers in one
/// global order, so that no program deadlocks.
class RandomJob : public Job {
 public:
  /// An `orderly` job has only collectives of one group, each issued behind the compute stream.
  /// Without `defers`, no free on the GPU waits for a stream, and loops go round several frames.
  static RandomJob from(int seed, bool orderly = false, bool defers = true) {
    Dice dice{std::mt19937(seed)};
    const int inner = dice.pick({1, 2, 4}), outer = dice.pick({1, 2, 3, 4});
    return {dice, inner, outer, dice.pick({1, 1, 2, 3}), orderly, defers};
  }

 private:
  RandomJob(Dice dice, int inner, int outer, int stages, bool orderly, bool defers)
      : Job(inner * outer * stages, stages, [=](int rank) { return rank / (inner * outer); }),
        groups_{group("inner", 1, inner), group("outer", inner, outer),
                group("stages", inner * outer, stages)},
        stages_(stages),
        orderly_(orderly),
        defers_(defers) {
    choose_hardware(dice);
    for (int i = 0; i < 3; ++i) {
      const unsigned seed = dice.engine();
      const int times = dice.pick({1, 1, 3, 100});
      section(
          [&](int stage) {
            Dice same_for_all{std::mt19937(seed)};
            const BlockId step = block([&] { write_step(same_for_all, stage); });
            repeat(defers ? step : overlapping(step, same_for_all), times);
          },
          {.only_if_still_growing = i == 2});
    }
  }

  /// Runs `step` twice, each time beside a buffer of the frame before, as a pipeline stage does.
  BlockId overlapping(BlockId step, Dice& dice) {
    program().frames = 2;
    const BufferId saved = declare({.bytes = (1 + dice.below(30)) * MB, .framed = true});
    const BlockId forward = block([&] {
      alloc(saved);
      call(step);
    });
    const BlockId backward = block([&] {
      compute(100us);
      probe(program::Probe::after_forward);
      free(saved);
      if (dice.one_in(8)) empty_cache();
    });
    return block([&] {
      for (const BlockId pass : {forward, backward}) {
        for (const std::uint32_t frame : {0, 1}) call(pass, frame);
      }
    });
  }

  void choose_hardware(Dice& dice) {
    costs.per_node = dice.pick({2, 4, 8});
    costs.launch = dice.pick({0us, 10us, 200us});
    costs.latency = dice.pick({0us, 15us});
    costs.drag = dice.pick({0, 130});
    costs.cap = dice.pick({4, 7, 1000}) * GBps;
    costs.communicator = 10 * MiB;
    costs.gpu = {.capacity = dice.pick({150, 300, 10000}) * MiB,
                 .queue_depth = dice.pick({2, 40, 1024}),
                 .host_op = 100us,
                 .event_op = dice.pick({0us, 1us}),
                 .segment_alloc = dice.pick({0us, 50us})};
    if (dice.one_in(3)) costs.limits.memory = 300 * MiB;
    for (int i = dice.below(3); i > 0; --i) {
      costs.stragglers[dice.below(costs.ranks)] = dice.pick({1.25, 2.0});
    }
    if (dice.one_in(3)) costs.degraded[dice.below(int(costs.link_count()))] = 3 * GBps;
    options.allocator.expandable_segments = dice.one_in(4);
    if (dice.one_in(4)) options.allocator.pinned_max_cached_size_mb = 16;
    options.timelines = dice.one_in(3);
  }

  void write_step(Dice& dice, int stage) {
    std::vector<BufferId> held;
    const auto stream = [&] {
      return dice.pick({Stream::compute, Stream::gather, Stream::reduce, Stream::copy});
    };
    for (int i = 0; i < 60; ++i) {
      const Stream on = stream();
      const Bytes bytes = dice.below(6) * 5 * MB;
      const int choice = dice.below(14);
      if (choice < 3) compute(dice.below(4) * (stage + 1) * 250us);
      if (choice == 3) compute(dice.below(3) * 100us, on);
      if (choice == 4) wait(on, stream());
      if (choice == 5 && !orderly_) {
        copy(dice.pick({upload, download, host_stream}), bytes, dice.one_in(5) ? Stream::host : on);
      }
      if (choice == 6 || (orderly_ && choice == 5)) {
        if (orderly_) wait(on, Stream::compute);
        transfer({dice.pick({all_gather, all_to_all}), bytes}, {}, on,
                 groups_[orderly_ ? 0 : dice.below(3)]);
      }
      if (choice == 7 && !orderly_) write_send(dice, stage, bytes, on);
      if (choice == 7 && orderly_) wait(Stream::compute, on);
      if (choice == 8) dice.one_in(4) ? sync(on) : host_ops(dice.below(5));
      if (choice == 9) phase(dice.pick({Phase::forward, Phase::backward}));
      if (choice == 10 || choice == 11) {
        const Space space =
            dice.pick({Space::device, Space::device, Space::pinned, Space::pageable});
        held.push_back(take(bytes * (stage + 1), space, on));
      }
      if (choice >= 12 && !held.empty()) {
        const auto freed = held.begin() + dice.below(int(held.size()));
        const bool waits = defers_ || program().buffers[index(*freed)].space != Space::device;
        for (int users = waits ? dice.below(3) : 0; users > 0; --users)
          record_stream(*freed, stream());
        free(*freed);
        held.erase(freed);
      }
    }
    for (const BufferId buffer : held) free(buffer);
  }

  void write_send(Dice& dice, int stage, Bytes bytes, Stream on) {
    const int peer = dice.pick({1, -1});
    if (dice.one_in(2)) {  // Round a ring.
      transfer({send, bytes}, {}, Stream::send_next, groups_[1], peer);
      return receive(bytes, {}, on, groups_[1], -peer);
    }
    const auto exists = [&](int other) { return other >= 0 && other < stages_; };
    if (exists(stage - peer)) receive(bytes, {}, on, groups_[2], -peer);
    if (exists(stage + peer)) transfer({send, bytes}, {}, on, groups_[2], peer);
  }

  std::array<GroupId, 3> groups_;
  int stages_;
  bool orderly_, defers_;
};

bool same_span(const Span& a, const Span& b) {
  return a.start == b.start && a.duration == b.duration && a.instruction.op == b.instruction.op &&
         a.instruction.a == b.instruction.a && a.section == b.section;
}

auto facts(const Failure& failure) {
  std::vector<std::pair<BufferId, Count>> live;
  live.reserve(failure.live.size());
  for (const LiveBuffer& each : failure.live) live.emplace_back(each.buffer, each.instances);
  return std::tuple(failure.device, failure.phase, failure.section, failure.rank, failure.time,
                    failure.buffer, failure.requested, failure.allocated, failure.reserved,
                    failure.by_category, live);
}

void require_same(const Result& fast, const Result& plain) {
  for (std::size_t rank = 0; rank < fast.class_of_rank.size(); ++rank) {
    const ClassResult& a = fast.classes[fast.class_of_rank[rank]];
    const ClassResult& b = plain.classes[plain.class_of_rank[rank]];
    CAPTURE(rank);
    REQUIRE(a.sections == b.sections);
    REQUIRE(a.phases == b.phases);
    REQUIRE(a.peak_device == b.peak_device);
    REQUIRE(a.peak_after_flush == b.peak_after_flush);
    REQUIRE(a.memory == b.memory);
    REQUIRE(std::equal(a.timeline.begin(), a.timeline.end(), b.timeline.begin(), b.timeline.end(),
                       same_span));
  }
  REQUIRE(fast.nodes == plain.nodes);
  REQUIRE(fast.failure.has_value() == plain.failure.has_value());
  if (fast.failure) REQUIRE(bool(facts(*fast.failure) == facts(*plain.failure)));
}

TEST_CASE("folding changes no rank's result") {
  int folded_some = 0, split_by_links = 0, failed = 0;
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    RandomJob job = RandomJob::from(seed);
    REQUIRE(program::verify(job.program()).empty());
    const Result folded = job.run();
    job.options.fold = false;
    const Result unfolded = job.run();
    REQUIRE(std::ssize(unfolded.classes) == job.costs.ranks);
    require_same(folded, unfolded);
    const std::vector<const char*>& causes = folded.stats.split_by;
    folded_some += int{folded.classes.size() < unfolded.classes.size()};
    split_by_links += int{!causes.empty() && causes.back() == std::string("links")};
    failed += int{folded.failure.has_value()};
  }
  // The comparison is not idle.
  CHECK(folded_some > 80);
  CHECK(split_by_links > 40);
  CHECK(failed > 20);
}

TEST_CASE("the shortcuts change no result, and the parts of a section add up to it") {
  int skipped = 0;
  for (int seed = 200; seed < 500; ++seed) {
    CAPTURE(seed);
    RandomJob job = RandomJob::from(seed);
    const Result fast = job.run();
    job.options.shortcuts = false;
    const Result plain = job.run();
    require_same(fast, plain);
    skipped += int{2 * fast.stats.ops < plain.stats.ops};
    for (const SectionRecord& record : fast.classes.back().sections) {
      const TimeSplit& split = record.split;
      REQUIRE(std::accumulate(split.exposed.begin(), split.exposed.end(),
                              split.compute + split.launch) == record.end - record.start);
    }
  }
  CHECK(skipped > 15);
}

TEST_CASE("running the allocator ahead of the clock changes no result") {
  int failed = 0, retried = 0, skipped = 0;
  for (int seed = 700; seed < 900; ++seed) {
    CAPTURE(seed);
    RandomJob job = RandomJob::from(seed, seed % 3 == 0, false);
    job.options.timelines = false;
    job.costs.gpu.segment_free = 70us;
    REQUIRE(split_program(BoundProgram(job.program(), job.costs, true, nullptr)).has_value());
    const Result fast = job.run();
    job.options.shortcuts = false;
    const Result plain = job.run();
    require_same(fast, plain);
    failed += int{plain.failure.has_value()};
    retried += int{plain.classes.back().sections.front().retries > 0};
    skipped += int{2 * fast.stats.events < plain.stats.events};
  }
  CHECK(failed > 20);
  CHECK(retried > 3);
  CHECK(skipped > 15);
}

TEST_CASE("collectives that have their links to themselves need fewer events, to the same effect") {
  int fewer = 0;
  for (int seed = 500; seed < 650; ++seed) {
    CAPTURE(seed);
    RandomJob job = RandomJob::from(seed, true);
    const Result fast = job.run();
    job.options.shortcuts = false;
    const Result plain = job.run();
    require_same(fast, plain);
    fewer += int{fast.stats.solves == 0 && plain.stats.solves > 0};
  }
  CHECK(fewer > 50);
}

TEST_CASE("a free list gives what an ordered set gives") {
  Dice dice{std::mt19937(GENERATE(range(0, 10)))};
  const auto any_size = [&] { return Bytes{1 + dice.below(12)} << dice.pick({9, 10, 20, 21, 45}); };
  FreeList fast(dice.pick({Bytes{512}, MiB}));
  BlockTable blocks;
  std::set<std::tuple<Bytes, Bytes, Chunk>> plain;
  const auto chunk_at = [&](auto place) {
    return place == plain.end() ? sentinel : std::get<Chunk>(*place);
  };
  for (int step = 0; step < 2000; ++step) {
    const Bytes size = any_size(), address = dice.below(1000) * 2000 + step;
    REQUIRE(fast.first_at_least(size, blocks) == chunk_at(plain.lower_bound({size, 0, sentinel})));
    const auto any = plain.lower_bound({size, address, sentinel});
    if (any != plain.end() && dice.one_in(3)) {
      REQUIRE(fast.after(chunk_at(any), blocks) == chunk_at(std::next(any)));
      fast.erase(chunk_at(any), blocks);
      blocks.remove(chunk_at(any));
      plain.erase(any);
    } else {
      const Chunk chunk = blocks.add();
      blocks[chunk] = {.address = address, .size = size};
      fast.insert(chunk, blocks);
      plain.emplace(size, address, chunk);
    }
  }
  std::vector<Chunk> in_order;
  in_order.reserve(plain.size());
  for (const auto& block : plain) in_order.push_back(std::get<Chunk>(block));
  CHECK(fast.ascending() == in_order);
}

TEST_CASE("a million equal rounds are not run one by one") {
  constexpr Count rounds = 1'000'000;
  Job job(2);
  job.costs.limits.memory = GiB;
  job.costs.gpu.queue_depth = 16;
  job.section([&](int) {
    job.repeat(job.block([&] {
      const BufferId buffer = job.take(MiB);
      job.compute(2ms);
      job.transfer({all_reduce, 100 * MB}, {}, Stream::compute, job.group("tp", 1, 2));
      job.free(buffer);
    }),
               rounds);
    job.sync_device();
    job.take(GiB, Space::pageable);
  });
  const Result result = job.run();
  CHECK(result.stats.ops < 1000);
  CHECK(last_section(result, 0).end == rounds * 3ms);
  CHECK(last_section(result, 0).flops == rounds * Duration(2ms).count());
  CHECK(exposed(last_section(result, 0), all_reduce) == rounds * 1ms);
  REQUIRE(result.failure);
  CHECK(result.failure->time == rounds * 3ms);
}

TEST_CASE("one straggler makes the same few classes at any size") {
  const int ranks = GENERATE(16, 4096);
  Job job(ranks);
  job.costs.stragglers[5] = 1.2;
  job.section([&](int) {
    job.transfer({all_gather, MB}, {}, Stream::gather, job.group("dp", 1, ranks));
    job.copy(download, MB, Stream::copy);
    job.copy(host_stream, MB, Stream::host);
  });
  const Result result = job.run();
  // The straggler, its sibling, the rest of its node, and elsewhere the pairs that do and do not
  // send to the next node.
  CHECK(result.classes.size() == 5);
  CHECK(std::vector<std::string>(result.stats.split_by.begin(), result.stats.split_by.end()) ==
        std::vector<std::string>{"stragglers", "links"});
}

}  // namespace
}  // namespace shardsim::engine
