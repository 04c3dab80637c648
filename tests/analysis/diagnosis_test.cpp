// The messages here are written for these tests, in each of PyTorch's wordings.
#include "sim/analysis/diagnosis.hpp"

#include <algorithm>

#include "sim/import/messages/oom_message.hpp"
#include "tests/analysis/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::analysis {
namespace {

OomMessage parsed(const std::string& log) { return importers::parse_oom_message(log, {}); }
Diagnosis explained(const OomMessage& message) {
  return diagnose(message, input::standard_library());
}

Suspects suspects_in(const Run& run, const std::string& log) {
  Diagnosis diagnosis = explained(parsed(log));
  compare_with(run, diagnosis);
  return diagnosis.suspects;
}

Cause cause_of(const std::string& log) { return explained(parsed(log)).cause; }

/// The wording since PyTorch 2.2, on a GPU of 24 GiB.
std::string recent(const char* asked, const char* free, const char* middle, const char* allocated,
                   const char* unused) {
  return fmt::format(
      "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 3 has a total "
      "capacity of 24.00 GiB of which {} is free. {} Of the allocated memory {} is allocated by "
      "PyTorch, and {} is reserved by PyTorch but unallocated. If reserved but unallocated memory "
      "is large try setting PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
      asked, free, middle, allocated, unused);
}

std::string fragmented(const char* asked = "512.00 MiB") {
  return recent(asked, "256.00 MiB",
                "Including non-PyTorch memory, this process has 23.75 GiB memory in use.",
                "14.50 GiB", "8.50 GiB");
}

TEST_CASE("every wording gives the same figures") {
  std::string wrapped = fragmented();
  for (std::size_t at = 37; at < wrapped.size(); at += 38) wrapped.insert(at, "\n");
  std::string misspelt = fragmented();
  misspelt.replace(misspelt.find("capacity"), 8, "capacty");
  const std::string log = GENERATE_COPY(
      fragmented(), wrapped, misspelt,
      std::string(
          "RuntimeError: CUDA out of memory. Tried to allocate 512.00 MiB (GPU 3; 24.00 GiB "
          "total capacity; 14.50 GiB already allocated; 256.00 MiB free; 8.50 GiB cached)"),
      std::string(
          "RuntimeError: HIP out of memory. Tried to allocate 512.00 MiB (GPU 3; 24.00 GiB "
          "total capacity; 14.50 GiB already allocated; 256.00 MiB free; 23.00 GiB reserved "
          "in total by PyTorch) If reserved memory is >> allocated memory try setting"),
      "[rank1]: CUDA out of memory. Tried to allocate 2.00 MiB. GPU \n[rank3]: " + fragmented());
  CAPTURE(log);
  const OomMessage message = parsed(log);
  CHECK(message.gpu == 3);
  CHECK(message.requested == 512 * MiB);
  CHECK(message.capacity == 24 * GiB);
  CHECK(message.free == 256 * MiB);
  CHECK(message.allocated == 14 * GiB + 512 * MiB);
  CHECK(message.reserved == 23 * GiB);
  CHECK(message.outside() == 768 * MiB);  // 24 - 23 - 0.25
  CHECK(explained(message).cause == Cause::fragmentation);
}

TEST_CASE("a little unused memory is no fragmentation, even if it would hold the request") {
  CHECK(cause_of(recent("20.00 MiB", "0 bytes", "", "23.10 GiB", "200.00 MiB")) == Cause::demand);
}

TEST_CASE("much unused memory is no fragmentation if it would not hold the request") {
  CHECK(cause_of(fragmented("9.00 GiB")) == Cause::demand);
  CHECK(cause_of(fragmented("8.75 GiB")) == Cause::fragmentation);  // 8.5 unused + 0.25 free
}

TEST_CASE("other processes are told from this one, also where PyTorch cannot tell") {
  const char* middle = GENERATE(
      "Process 71 has 15.00 GiB memory in use. Including non-PyTorch memory, this process has "
      "8.90 GiB memory in use.",
      "Process 72 has 8.90 GiB memory in use. Process 71 has 15.00 GiB memory in use.");
  const Diagnosis diagnosis =
      explained(parsed(recent("512.00 MiB", "100.00 MiB", middle, "8.20 GiB", "100.00 MiB")));
  CHECK(diagnosis.cause == Cause::non_pytorch);
  CHECK(diagnosis.message.other_processes == 15 * GiB);
}

TEST_CASE("a memory fraction is named as the cause") {
  const OomMessage message = parsed(
      recent("1.00 GiB", "11.50 GiB", "Process 9 has 12.50 GiB memory in use. 12.00 GiB allowed;",
             "11.80 GiB", "100.00 MiB"));
  CHECK(message.allowed == 12 * GiB);
  CHECK(explained(message).cause == Cause::limit);
}

TEST_CASE("a driver's 2^64 bytes in use is no figure") {
  const OomMessage message =
      parsed(recent("1.00 GiB", "0 bytes", "this process has 17179869184.00 GiB memory in use.",
                    "23.00 GiB", "100.00 MiB"));
  CHECK_FALSE(message.other_processes);
  CHECK(explained(message).cause == Cause::demand);
}

TEST_CASE("messages without figures say what they can") {
  CHECK(cause_of("RuntimeError: CUDA error: out of memory") == Cause::non_pytorch);
  CHECK(cause_of("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`") == Cause::non_pytorch);
  CHECK(cause_of("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8589934592 "
                 "bytes. Error code 12") == Cause::host);
  CHECK(cause_of("CUDA out of memory. Tried to allocate 20.00 MiB. GPU ") == Cause::unknown);
  CHECK_THROWS_WITH(parsed("Segmentation fault"), mentions("no out-of-memory message"));
}

TEST_CASE("a scenario names the tensors of the refused size") {
  // 3 x 1000 tokens of fp32 logits over 32,000 words are 384,000,000 B: a segment of 368 MiB.
  const Run run = test::simulate_job(
      "workload: {micro_batch: 3, seq_len: 1000, precision: fp32}\ncluster: {gpu: L4-24GB, "
      "world_size: 1}");
  const Suspects suspects = suspects_in(run, fragmented("368.00 MiB"));
  CHECK(suspects.exact);
  REQUIRE_FALSE(suspects.tensors.empty());
  for (const LiveTensors& tensor : suspects.tensors) CHECK(tensor.bytes == 384'000'000);
  CHECK(std::any_of(suspects.tensors.begin(), suspects.tensors.end(),
                    [](const LiveTensors& tensor) { return tensor.name.starts_with("lm_head"); }));

  const Suspects nearest = suspects_in(run, fragmented("400.00 MiB"));
  CHECK_FALSE(nearest.exact);
  CHECK(nearest.tensors.front().bytes == 384'000'000);
}

}  // namespace
}  // namespace shardsim::analysis
