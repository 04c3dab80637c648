#include "sim/program/verify.hpp"

#include <functional>

#include "sim/program/builder.hpp"
#include "sim/program/dump.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::program {
namespace {

using Body = std::function<void(Builder&, int rank)>;

/// One section, and a role for each rank.
Program written(int ranks, const Body& body) {
  Builder builder;
  Program& program = builder.program();
  program.sections.emplace_back();
  program.frames = 2;
  for (int rank = 0; rank < ranks; ++rank) {
    program.roles.push_back({{builder.block([&] { body(builder, rank); })}});
    program.role_of_rank.push_back(std::uint16_t(rank));
  }
  return program;
}

std::string problems(int ranks, const Body& body) {
  std::string text;
  for (const std::string& problem : verify(written(ranks, body))) text += problem + "\n";
  return text;
}

Buffer tensor(Space space = Space::device) {
  return {.bytes = KiB, .label = {.name = "x"}, .space = space};
}

void touch(Builder& builder, BufferId buffer, Stream stream, bool writes) {
  writes ? builder.writes(buffer, stream) : builder.reads(buffer, stream);
  builder.kernel({}, {}, stream);
}

TEST_CASE("state may outlive the job, but a buffer holds one allocation") {
  const int times = GENERATE(1, 2);
  const std::string found =
      problems(1, [&](Builder& b, int) { b.repeat(b.block([&] { b.alloc(tensor()); }), times); });
  CHECK(found == (times == 1 ? ""
                             : "role 0, section 0: x#0 leaks: it is allocated again before it is "
                               "freed\n"));
}

TEST_CASE("a framed buffer has an instance in each frame, and none outlives its section") {
  const bool frees_both = GENERATE(true, false);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId saved = b.declare({.bytes = 1, .framed = true});
    const BlockId forward = b.block([&] { b.alloc(saved); });
    const BlockId backward = b.block([&] { b.free(saved); });
    b.call(forward, 0);
    b.call(forward, 1);
    b.call(backward, 0);
    if (frees_both) b.call(backward, 1);
  });
  CHECK(found.empty() == frees_both);
  if (!frees_both) CHECK_THAT(found, mentions("outlives its section"));
}

TEST_CASE("a freed or moved buffer can be neither used nor freed") {
  CHECK_THAT(problems(1,
                      [](Builder& b, int) {
                        const BufferId x = b.alloc(tensor());
                        b.free(x);
                        touch(b, x, Stream::compute, false);
                      }),
             mentions("x#0 is used while it is not allocated"));
  CHECK_THAT(problems(1,
                      [](Builder& b, int) {
                        const BufferId x = b.alloc(tensor()), y = b.declare(tensor());
                        b.move(x, y);
                        b.free(y);
                        b.free(x);
                      }),
             mentions("x#0 is freed while it is not allocated"));
}

TEST_CASE("accesses from two streams need a wait unless both read") {
  enum Order { none, event, chain, host, early_event };
  const Order order = GENERATE(none, event, chain, host, early_event);
  const bool first_writes = GENERATE(true, false), second_writes = GENERATE(true, false);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId x = b.alloc(tensor());
    const EventId early = b.record(Stream::gather);
    touch(b, x, Stream::gather, first_writes);
    if (order == event) b.wait(Stream::compute, Stream::gather);
    if (order == early_event) b.wait(Stream::compute, early);
    if (order == host) b.sync(Stream::gather);
    if (order == chain) {
      b.wait(Stream::copy, Stream::gather);
      b.wait(Stream::compute, Stream::copy);
    }
    touch(b, x, Stream::compute, second_writes);
  });
  if ((order == none || order == early_event) && (first_writes || second_writes)) {
    CHECK_THAT(found, mentions("on stream compute without a wait for stream gather"));
  } else {
    CHECK(found.empty());
  }
}

TEST_CASE("a use counts where it stands, whether or not work follows") {
  enum Wait { never, before, after };
  const Wait wait = GENERATE(never, before, after);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId x = b.alloc(tensor());
    touch(b, x, Stream::gather, true);
    if (wait == before) b.wait(Stream::compute, Stream::gather);
    b.reads(x, Stream::compute);
    if (wait == after) b.wait(Stream::compute, Stream::gather);
    b.free(x);
  });
  CHECK(found.empty() == (wait == before));
}

TEST_CASE("a wait for the device does not cover pipeline messages") {
  const Stream stream = GENERATE(Stream::gather, Stream::receive_previous);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId x = b.alloc(tensor());
    touch(b, x, stream, true);
    b.sync_device();
    touch(b, x, Stream::compute, false);
  });
  CHECK(found.empty() == (stream == Stream::gather));
}

TEST_CASE("memory that another stream reads is reused only after record_stream or a wait") {
  enum Guard { none, recorded, waited };
  const Guard guard = GENERATE(none, recorded, waited);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId x = b.alloc(tensor());
    touch(b, x, Stream::reduce, false);
    if (guard == recorded) b.record_stream(x, Stream::reduce);
    b.free(x);
    if (guard == waited) b.wait(Stream::compute, Stream::reduce);
    touch(b, b.alloc(tensor()), Stream::compute, true);
  });
  CHECK(found.empty() == (guard != none));
  if (guard == none) CHECK_THAT(found, mentions("needs record_stream or a wait"));
}

TEST_CASE("a side stream waits before it fills memory that the compute stream has freed") {
  const bool waits = GENERATE(true, false);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId old = b.alloc(tensor());
    touch(b, old, Stream::compute, false);
    b.free(old);
    if (waits) b.wait(Stream::copy, Stream::compute);
    touch(b, b.alloc(tensor()), Stream::copy, true);
  });
  CHECK(found.empty() == waits);
}

TEST_CASE("record_stream protects pinned memory, and not pageable memory") {
  const Space space = GENERATE(Space::pinned, Space::pageable);
  const std::string found = problems(1, [&](Builder& b, int) {
    const BufferId x = b.alloc(tensor(space));
    touch(b, x, Stream::copy, false);
    b.record_stream(x, Stream::copy);
    b.free(x);
  });
  CHECK(found.empty() == (space == Space::pinned));
}

TEST_CASE("the members of a group issue the same collectives") {
  const auto reducing = [](int stride, auto bytes_of) {
    return problems(4, [=](Builder& b, int rank) {
      if (bytes_of(rank) == 0) return;
      b.transfer({TransferKind::all_reduce, bytes_of(rank)}, {.name = "grads"}, Stream::reduce,
                 b.group("dp", stride, 2));
    });
  };
  const auto by_parity = [](int rank) { return 8 + rank % 2; };
  CHECK(reducing(2, by_parity).empty());
  CHECK_THAT(reducing(1, by_parity), mentions("rank 0 issues [reduce] all_reduce grads, 8 B"));
  CHECK_THAT(reducing(1, [](int rank) { return rank == 3 ? 0 : 8; }),
             mentions("rank 3 issues nothing"));
}

TEST_CASE("every send has a receive of its size") {
  const auto passing = [](int from, Bytes expected) {
    return problems(3, [=](Builder& b, int rank) {
      const GroupId stages = b.group("pp", 1, 3);
      if (rank == 0) b.transfer({TransferKind::send, 8}, {}, Stream::send_next, stages, 1);
      if (rank == 1) b.receive(expected, {}, Stream::receive_previous, stages, from);
    });
  };
  CHECK(passing(-1, 8).empty());
  CHECK_THAT(passing(-1, 9), mentions("mismatch at send 0"));
  CHECK_THAT(passing(1, 8), mentions("rank 1 issues nothing"));
}

TEST_CASE("a malformed program is reported, not followed") {
  CHECK_THAT(problems(1, [](Builder& b, int) { b.free(BufferId{7}); }),
             mentions("invalid operand"));
  CHECK_THAT(problems(1, [](Builder& b, int) { b.call(BlockId{0}); }), mentions("calls itself"));
  CHECK_THAT(problems(3, [](Builder& b, int) { b.group("tp", 1, 2); }), mentions("does not tile"));
}

TEST_CASE("the dump shows groups, roles and blocks") {
  const Program program = written(1, [](Builder& b, int) {
    const ScopeId mlp = b.scope("mlp");
    b.repeat(b.block([&] {
      const BufferId x = b.alloc({.bytes = 64, .label = {mlp, "out"}});
      b.kernel({.flops = 2, .bytes = 3}, {mlp, "gate"});
      b.transfer({TransferKind::all_reduce, 64}, {mlp, "sum"}, Stream::model, b.group("tp", 1, 1));
      b.free(x);
    }),
             4);
  });
  CHECK(dump(program) == R"(group tp: stride 1, size 1
role 0, 1 ranks: blocks 1
block 0:
  [compute] alloc mlp out#0, 64 B, device
  [compute] kernel mlp gate, 2 FLOP, 3 B
  [model] all_reduce mlp sum, 64 B, group tp
  free mlp out#0
block 1:
  repeat block 0, 4 times
)");
}

}  // namespace
}  // namespace shardsim::program
