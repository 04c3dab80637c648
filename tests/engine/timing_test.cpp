#include "tests/engine/toy.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::engine {
namespace {

using enum TransferKind;

TEST_CASE("a step costs the slower of launching and running") {
  Job job;
  job.costs.launch = 10us;
  const Duration each = GENERATE(Duration(2us), Duration(50us));
  const SectionRecord step =
      job.run([&] { job.repeat(job.block([&] { job.compute(each); }), 5000); }).sections[0];
  CHECK(step.end == (each < 10us ? 5000 * 10us + each : 10us + 5000 * each));
  CHECK(step.split.compute == 5000 * each);
  CHECK(step.split.launch == step.end - 5000 * each);
  CHECK(step.flops == 5000 * each.count());
}

TEST_CASE("a kernel's own launches overlap it") {
  Job job;
  job.costs.launch = 10us;
  const Duration total = GENERATE(Duration(100us), Duration(5ms));
  const auto end =
      job.run([&] { job.kernel({.launches = 100, .flops = total.count()}, {}); }).sections[0].end;
  CHECK(end == (total < 1ms ? 1ms + 1us : 10us + total));
}

TEST_CASE("the host leads a stream by at most the queue depth") {
  Job job;
  job.costs.gpu.queue_depth = 4;
  const ClassResult rank = job.run([&] {
    for (int i = 0; i < 10; ++i) job.compute(1ms);
    job.take(MiB);
  });
  CHECK(rank.phases[index(Phase::init)].at_peak.time == 6ms);
}

TEST_CASE("streams overlap until an event joins them") {
  Job job;
  const SectionRecord step = job.run([&] {
                                  const EventId unrecorded = job.event();
                                  job.wait(Stream::compute, unrecorded);
                                  job.copy(upload, 50 * MB, Stream::copy);
                                  const EventId uploaded = job.record(Stream::copy);
                                  job.copy(upload, 10 * MB, Stream::copy);
                                  job.compute(2ms);
                                  job.wait(Stream::compute, uploaded);
                                  job.compute(3ms);
                                })
                                 .sections[0];
  CHECK(step.end == 8ms);
  CHECK(exposed(step, upload) == 3ms);
}

TEST_CASE("idle time is blamed on each transfer of a chain, through events and the host") {
  Job job;
  job.costs.gpu.host_op = 1ms;
  const SectionRecord step = job.run([&] {
                                  job.compute(1ms);
                                  job.wait(Stream::copy, Stream::compute);
                                  job.copy(download, 20 * MB, Stream::copy);
                                  job.sync(Stream::copy);
                                  job.copy(host_fused_adam, 80 * MB, Stream::host);
                                  job.host_ops(7);
                                  job.copy(upload, 30 * MB, Stream::stage);
                                  job.wait(Stream::gather, Stream::stage);
                                  job.compute(5ms, Stream::gather);
                                  job.wait(Stream::compute, Stream::gather);
                                })
                                 .sections[0];
  CHECK(exposed(step, download) == 2ms);
  CHECK(exposed(step, host_fused_adam) == 4ms);
  CHECK(step.split.launch == 7ms);
  CHECK(exposed(step, upload) == 3ms);
  CHECK(step.split.compute == 6ms);
  CHECK(step.end == 22ms);
}

TEST_CASE("a transfer by the host does not wait for the streams") {
  Job job;
  const auto end = job.run([&] {
                        job.compute(9ms);
                        job.copy(upload, 20 * MB, Stream::host);
                      })
                       .sections[0]
                       .end;
  CHECK(end == 9ms);
}

TEST_CASE("a collective starts when its slowest member arrives") {
  Job job(4);
  job.costs.stragglers[2] = 1.5;
  job.costs.latency = 20us;
  job.section([&](int) {
    job.compute(2ms);
    job.transfer({all_reduce, 100 * MB}, {}, Stream::compute, job.group("dp", 1, 4));
  });
  const Result result = job.run();
  CHECK(result.classes.size() == 2);
  CHECK(last_section(result, 0).end == 3ms + 20us + 1ms);
  CHECK(exposed(last_section(result, 0), all_reduce) == 2020us);
  CHECK(exposed(last_section(result, 2), all_reduce) == 1020us);
}

TEST_CASE("a communicator runs its collectives in the order of issue") {
  Job job(2);
  const bool shared = GENERATE(true, false);
  const auto end =
      job.run([&] {
           job.compute(5ms, Stream::gather);
           job.transfer({all_gather, 100 * MB}, {}, Stream::gather, job.group("a", 1, 2));
           job.transfer({reduce_scatter, 200 * MB}, {}, Stream::reduce,
                        job.group(shared ? "a" : "b", 1, 2));
         })
          .sections[0]
          .end;
  CHECK(end == (shared ? 8ms : 6ms));
}

TEST_CASE("a group of one costs only the launch") {
  Job job(2);
  job.costs.launch = 7us;
  job.costs.communicator = GiB;
  const ClassResult rank =
      job.run([&] { job.transfer({all_reduce, GiB}, {}, Stream::compute, job.group("tp", 1, 1)); });
  CHECK(rank.sections[0].end == 7us);
  CHECK(rank.communicators == 0);
}

TEST_CASE("two copies share an uplink until the shorter ends") {
  Job job(2, 2);
  job.section([&](int role) { job.copy(upload, (role == 0 ? 10 : 30) * MB, Stream::copy); });
  const Result result = job.run();
  CHECK(last_section(result, 0).end == 2ms);  // 10 MB at 5 GB/s
  CHECK(last_section(result, 1).end == 4ms);  // and 20 MB more at 10 GB/s
}

TEST_CASE("copies get what a ring, held back by the NIC, leaves of an uplink") {
  Job job(4);
  job.costs.per_node = 2;
  job.costs.nic = 2 * GBps;
  job.options.fold = GENERATE(true, false);
  const SectionRecord step =
      job.run([&] {
           job.transfer({all_gather, 20 * MB}, {}, Stream::gather, job.group("dp", 1, 4));
           job.copy(download, 12 * MB, Stream::compute);
         })
          .sections[0];
  CHECK(exposed(step, download) == 3ms);  // (10 - 2) / 2 GB/s
  CHECK(step.end == 10ms);
}

TEST_CASE("all-to-alls that cross one NIC share it, and the largest member decides") {
  Job job(8, 2, [](int rank) { return rank / 4; });
  job.section([&](int role) {
    job.transfer({all_to_all, (role == 0 ? 4 : 5) * MB}, {}, Stream::model, job.group("ep", 4, 2));
  });
  CHECK(last_section(job.run(), 0).end == 4ms);  // 4 groups x 5 MB / 5 GB/s
}

TEST_CASE("compute is slower exactly while a collective overlaps it") {
  Job job(2);
  job.costs.drag = 250;
  job.options.timelines = true;
  const ClassResult rank = job.run([&] {
    job.compute(1ms, Stream::reduce);
    job.transfer({all_reduce, 500 * MB}, {}, Stream::reduce, job.group("dp", 1, 2));
    for (int i = 0; i < 2; ++i) job.compute(4ms);
  });
  // The 5 ms of the all-reduce do 4 ms of work.
  CHECK(rank.sections[0].end == 9ms);
  CHECK(rank.sections[0].split.compute == 9ms);
  REQUIRE(rank.timeline.size() == 4);
  CHECK(rank.timeline[0].duration == 4750us);
  CHECK(rank.timeline[3].start == 4750us);
  CHECK(rank.timeline[3].duration == 4250us);
}

TEST_CASE("TP=2 x PP=2 takes m + p - 1 slots in each direction") {
  constexpr int micro_batches = 6;
  Job job(4, 2, [](int rank) { return rank / 2; });
  job.program().frames = micro_batches;
  job.costs.cap = 10 * GBps;
  job.options.fold = GENERATE(true, false);
  const GroupId tp = job.group("tp", 1, 2), pp = job.group("pp", 2, 2);
  job.section([&](int stage) {
    const BufferId saved = job.declare({.bytes = 10 * MiB, .framed = true});
    const auto pass = [&](bool forward) {
      return job.block([&] {
        const int next = forward ? 1 : -1;
        const bool first = (stage == 0) == forward;
        if (!first) job.receive(MB, {}, Stream::compute, pp, -next);
        forward ? job.alloc(saved) : job.free(saved);
        job.compute(forward ? 3ms : 7ms);
        job.transfer({all_reduce, 10 * MB}, {}, Stream::compute, tp);
        if (first) job.transfer({send, MB}, {}, Stream::compute, pp, next);
      });
    };
    for (const BlockId block : {pass(true), pass(false)}) {
      for (int frame = 0; frame < micro_batches; ++frame) job.call(block, frame);
    }
  });
  const Result result = job.run();
  CHECK(result.classes.size() == (job.options.fold ? 2 : 4));
  const SectionRecord& first = last_section(result, 0);
  CHECK(first.end == (micro_batches + 1) * (4ms + 8ms) + 2 * micro_batches * 100us);
  CHECK(exposed(first, all_reduce) == 2 * micro_batches * 1ms);
  CHECK(exposed(first, send) == 12ms + 2 * micro_batches * 100us);
  CHECK(result.classes.back().peak_allocated == micro_batches * 10 * MiB);
}

TEST_CASE("all ranks finish a section before any starts the next") {
  Job job(2, 2);
  job.section([&](int role) { job.compute(role == 0 ? 1ms : 5ms); });
  job.section([&](int) { job.compute(1ms); });
  const ClassResult rank = job.run().classes[0];
  CHECK(rank.sections[0].end == 1ms);
  CHECK(rank.sections[1].start == 5ms);
}

TEST_CASE("a deadlock says who waits for whom") {
  Job job(2, 2);
  job.section([&](int role) {
    for (const char* name : {role == 0 ? "a" : "b", role == 0 ? "b" : "a"}) {
      job.transfer({all_reduce, MB}, {.name = "grads"}, Stream::reduce, job.group(name, 1, 2));
    }
    job.wait(Stream::compute, Stream::reduce);
  });
  CHECK_THROWS_WITH(job.run(), mentions("rank 1, stream reduce waits in all_reduce \"grads\", "
                                        "number 0 on group b for rank 0"));
}

TEST_CASE("a job longer than the clock is refused") {
  Job job;
  CHECK_THROWS_WITH(job.run([&] { job.repeat(job.block([&] { job.compute(24h); }), 50); }),
                    mentions("40 days"));
}

}  // namespace
}  // namespace shardsim::engine
