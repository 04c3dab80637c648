#include <algorithm>

#include "tests/engine/toy.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::engine {
namespace {

using enum TransferKind;

/// Frees a buffer that a 10 ms kernel on a side stream is using.
void free_in_use(Job& job, Bytes bytes, Space space = Space::device) {
  const BufferId buffer = job.take(bytes, space);
  job.compute(10ms, Stream::reduce);
  job.record_stream(buffer, Stream::reduce);
  job.free(buffer);
}

TEST_CASE("record_stream holds a block until the host's clock passes its stream") {
  Job job;
  job.costs.gpu.host_op = 1ms;
  job.options.shortcuts = GENERATE(true, false);
  const int delay = GENERATE(0, 9, 10, 11);
  const ClassResult rank = job.run([&] {
    free_in_use(job, 100 * MiB);
    job.host_ops(delay);
    job.take(100 * MiB);
  });
  CHECK(rank.peak_allocated == 100 * MiB);
  CHECK(rank.peak_reserved == (delay < 10 ? 200 : 100) * MiB);
}

TEST_CASE("a block used on two streams waits for both, and never for its own") {
  Job job;
  const bool both_done = GENERATE(true, false);
  const ClassResult rank = job.run([&] {
    const BufferId buffer = job.take(100 * MiB);
    for (const auto& [stream, time] :
         {std::pair{Stream::compute, 9ms}, {Stream::copy, 1ms}, {Stream::reduce, 2ms}}) {
      job.compute(time, stream);
      job.record_stream(buffer, stream);
    }
    job.free(buffer);
    job.sync(both_done ? Stream::reduce : Stream::copy);
    job.take(100 * MiB);
  });
  CHECK(rank.peak_reserved == (both_done ? 100 : 200) * MiB);
}

TEST_CASE("a full GPU waits for its streams, flushes its cache and retries") {
  Job job;
  job.costs.gpu = {
      .capacity = 200 * MiB, .context = 50 * MiB, .segment_alloc = 1ms, .segment_free = 2ms};
  job.section([&](int) {
    free_in_use(job, 100 * MiB);
    job.take(120 * MiB);
  });
  const Result result = job.run();
  CHECK_FALSE(result.failure);
  CHECK(last_section(result, 0).retries == 1);
  CHECK(last_section(result, 0).end == 1ms + 10ms + 2ms + 1ms);
  CHECK(result.classes[0].peak_device == 170 * MiB);
}

TEST_CASE("the first failure is described, and the rest is the job with enough memory") {
  Job job(4, 2);
  job.costs.gpu = {.capacity = 100 * MiB, .host_op = 1ms};
  job.program().frames = 3;
  const BufferId saved = job.declare({.bytes = 30 * MiB, .framed = true});
  const BufferId logits = job.declare({.bytes = 15 * MiB + 1});
  job.section([&](int role) {
    job.phase(Phase::forward);
    for (int frame = 0; frame < 3; ++frame) job.call(job.block([&] { job.alloc(saved); }), frame);
    job.host_ops(role == 0 ? 5 : 2);
    job.alloc(logits);
    job.take(GiB);
  });
  const Result result = job.run();
  REQUIRE(result.failure);
  const Failure& failure = *result.failure;
  CHECK(failure.rank == 1);
  CHECK(failure.time == 2ms);
  CHECK(failure.phase == Phase::forward);
  CHECK(failure.buffer == logits);
  CHECK(failure.requested == 16 * MiB);
  CHECK(failure.allocated == 90 * MiB);
  REQUIRE(failure.live.size() == 1);
  CHECK(failure.live[0].instances == 3);
  CHECK(result.classes[0].peak_reserved == 106 * MiB + GiB);
  CHECK(result.classes[0].capacity == 100 * MiB);
  CHECK(last_section(result, 0).retries == 0);
}

TEST_CASE("a communicator takes memory once, and cannot flush the cache for it") {
  Job job(2);
  job.costs.communicator = 30 * MiB;
  job.costs.gpu.capacity = 100 * MiB;
  const bool emptied = GENERATE(true, false);
  job.section([&](int) {
    job.free(job.take(80 * MiB));
    if (emptied) job.empty_cache();
    for (int i = 0; i < 2; ++i)
      job.transfer({broadcast, 8}, {}, Stream::compute, job.group("dp", 1, 2));
  });
  const Result result = job.run();
  CHECK(result.classes[0].communicators == 30 * MiB);
  CHECK(result.classes[0].peak_device == (emptied ? 80 : 110) * MiB);
  REQUIRE(result.failure.has_value() == !emptied);
  if (!emptied) CHECK(result.failure->buffer == no<BufferId>);
}

TEST_CASE("managed memory fills the GPU without failing") {
  Job job;
  job.costs.gpu.capacity = GiB;
  const Bytes managed = GENERATE(100 * MiB, 5 * GiB);
  job.section([&](int) {
    job.take(managed, Space::managed);
    job.take(500 * MiB);
  });
  const Result result = job.run();
  CHECK_FALSE(result.failure);
  CHECK(result.classes[0].peak_reserved == 500 * MiB);
  CHECK(result.classes[0].peak_device == std::min(GiB, managed + 500 * MiB));
}

TEST_CASE("peaks by phase and category, tensor bytes and probes") {
  Job job;
  const ClassResult rank = job.run([&] {
    job.alloc({.bytes = 1000, .category = Category::parameters});
    job.alloc({.bytes = 4096, .category = Category::workspace});
    job.free(job.take(0));
    job.probe(program::Probe::before_forward);
    job.phase(Phase::forward);
    const BufferId activation = job.take(512);
    job.probe(program::Probe::after_forward);
    const BufferId gradient = job.declare({.bytes = 512, .category = Category::gradients});
    job.move(activation, gradient);
    job.phase(Phase::backward);
    job.free(gradient);
    job.probe(program::Probe::after_forward);
  });
  CHECK(rank.phases[index(Phase::init)].at_peak.allocated == 5120);
  CHECK(rank.phases[index(Phase::backward)].at_peak.by_category ==
        Breakdown{1024, 512, 0, 0, 0, 0, 4096});
  CHECK_FALSE(rank.phases[index(Phase::eval)].occurred);
  CHECK(rank.sections[0].peak_tensor_bytes == 1536);
  CHECK(rank.sections[0].probes == std::array<Bytes, 2>{1024, 1536});
}

TEST_CASE("further steps run only while reserved memory grows") {
  Job job;
  const auto step = [&](Bytes bytes, bool optional) {
    job.section([&](int) { job.free(job.take(bytes)); }, {.only_if_still_growing = optional});
  };
  step(20 * MiB, false);
  step(40 * MiB, true);
  step(30 * MiB, true);
  step(90 * MiB, true);
  step(90 * MiB, true);
  step(MiB, false);
  std::vector<bool> ran;
  const Result result = job.run();
  for (const SectionRecord& record : result.classes[0].sections) ran.push_back(record.ran);
  CHECK(ran == std::vector{true, true, true, false, false, true});
}

TEST_CASE("pinned memory is rounded to a power of two and cached") {
  Job job;
  const auto peak = [&] {
    job.section([&](int) {
      job.free(job.take(5 * MiB, Space::pinned));
      free_in_use(job, 7 * MiB, Space::pinned);
      job.take(6 * MiB, Space::pinned);
    });
    return job.run().nodes[0].host_peak;
  };
  SECTION("a block in use by a copy is not reused") { CHECK(peak() == 16 * MiB); }
  SECTION("not rounded above a threshold") {
    job.options.allocator.pinned_max_round_threshold_mb = 4;
    CHECK(peak() == 18 * MiB);
  }
  SECTION("not cached above a threshold") {
    job.options.allocator.pinned_max_round_threshold_mb = 4;
    job.options.allocator.pinned_max_cached_size_mb = 4;
    CHECK(peak() == 13 * MiB);
  }
}

TEST_CASE("a node's peak adds only what its ranks hold at the same time") {
  Job job(8, 2);
  job.costs.gpu.host_op = 1ms;
  const int offset = GENERATE(0, 1, 3);
  job.section([&](int role) {
    job.take(1000, Space::nvme);
    job.host_ops(role * offset);
    const BufferId copy = job.take(GiB, Space::pageable);
    job.host_ops(2);
    job.free(copy);
  });
  const Result result = job.run();
  REQUIRE(result.nodes.size() == 2);
  CHECK(result.nodes[1].host_peak == (offset < 2 ? 4 : 2) * GiB);
  CHECK(result.nodes[1].nvme_peak == 4000);
}

TEST_CASE("a host or a disk fails at the rank that overfills it") {
  Job job(4);
  const Space space = GENERATE(Space::pageable, Space::nvme);
  (space == Space::nvme ? job.costs.limits.nvme : job.costs.limits.memory) = 25 * GiB;
  job.section([&](int) {
    job.phase(Phase::save);
    job.take(10 * GiB, space);
  });
  const Result result = job.run();
  REQUIRE(result.failure);
  CHECK(result.failure->device ==
        (space == Space::nvme ? Failure::Device::nvme : Failure::Device::host));
  CHECK(result.failure->phase == Phase::save);
  CHECK(result.failure->rank == 2);
  CHECK(result.failure->allocated == 20 * GiB);
  CHECK(result.failure->live.at(0).instances == 2);
  CHECK(result.nodes[0].host_peak + result.nodes[0].nvme_peak == 40 * GiB);
}

TEST_CASE("thinned memory samples keep the peak of every phase span") {
  Job job;
  job.options.timelines = true;
  job.costs.gpu.host_op = 1us;
  const ClassResult rank = job.run([&] {
    job.take(GiB);
    for (int span = 1; span <= 6; ++span) {
      job.phase(span % 2 == 0 ? Phase::backward : Phase::forward);
      std::vector<BufferId> held(50 * std::size_t(span));
      for (BufferId& buffer : held) buffer = job.take(512);
      job.host_ops(1);
      for (const BufferId buffer : held) job.free(buffer);
    }
  });
  CHECK(rank.memory.size() < 40);
  CHECK(rank.phase_spans.back().end == 6us);
  for (int span = 1; span <= 6; ++span) {
    CHECK(std::any_of(rank.memory.begin(), rank.memory.end(), [&](const MemorySample& sample) {
      return sample.allocated == GiB + 512 * 50 * span && sample.time == (span - 1) * 1us;
    }));
  }
}

TEST_CASE("a retry does not wait for pipeline messages, and gets back what they hold") {
  Job job(2, 2, [](int rank) { return rank; });
  job.costs.gpu.capacity = 100 * MiB;
  job.section([&](int role) {
    const GroupId stages = job.group("pp", 1, 2);
    const int peer = role == 0 ? 1 : -1;
    const BufferId sent = job.take(60 * MiB);
    job.transfer({TransferKind::send, MB}, {}, Stream::send_next, stages, peer);
    job.record_stream(sent, Stream::send_next);
    job.free(sent);
    job.take(80 * MiB);
    job.receive(MB, {}, Stream::receive_previous, stages, peer);
  });
  const Result result = job.run();
  CHECK(!result.failure);
  CHECK(last_section(result, 0).retries == 1);
  CHECK(last_section(result, 0).end >= 10us);
}

}  // namespace
}  // namespace shardsim::engine
