// The later lengths of a job share rows of the program's tables. A job of one length is their twin.
#include "sim/job/lengths.hpp"
#include "sim/program/dump.hpp"
#include "sim/program/names.hpp"
#include "sim/program/verify.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

constexpr int varying_steps = 30;

Value job_of_many_lengths() {
  return input::parse_yaml(fmt::format(
      "{{model: qwen2.5-0.5b, cluster: {{machine: dgx-h100, world_size: 2}}, workload: {{seq_len: "
      "{{median: 600, max: 4096}}, steps: {}, micro_batch: 4, grad_accum: 2, padding: false}}}}",
      varying_steps));
}

/// The kernels and the model's tensors of the first rank's step, as its messages would name them.
std::vector<std::string> model_work(const program::Program& program, std::size_t step) {
  using program::Op;
  std::vector<std::string> lines;
  walk(program, program.roles[0].blocks[step], [&](const program::Instruction& instruction) {
    const program::ScopeId scope{instruction.b};
    if (instruction.op == Op::kernel) {
      const auto& [kernel, name] = program.kernels[instruction.a];
      lines.push_back(fmt::format("{} {} {} {} {} {}", text_of(program, {scope, name}),
                                  kernel.flops, kernel.bytes, kernel.m, kernel.n, kernel.k));
    }
    if (instruction.op != Op::alloc && instruction.op != Op::free) return;
    const program::Buffer& buffer = program.buffers[instruction.a];
    if (!buffer.framed) return;
    // A buffer's number follows the "#".
    const std::string shown = describe(program, instruction);
    lines.push_back(fmt::format(
        "{} {} {} {} {}", instruction.op == Op::alloc ? shown.substr(0, shown.find('#')) : "free",
        program::without_numbers(scope_of(program, buffer.label)), buffer.label.name, buffer.bytes,
        name_of(buffer.category)));
  });
  return lines;
}

}  // namespace

TEST_CASE("a step with shared rows does what a job of that one length does") {
  const auto [key, value] = GENERATE(table<const char*, std::string>(
      {{"strategy", "fsdp2"},
       {"strategy", "{framework: megatron, pp: 2}"},
       {"strategy", "{framework: ddp, offload: {activations: cpu}}"},
       {"workload.checkpointing", "full"},
       {"workload.objective", "dpo"}}));
  CAPTURE(key, value);
  const analysis::Run varying = run(job_of_many_lengths(), {{key, value}});
  const program::Program& program = varying.job.program;
  CHECK(program::verify(program).empty());

  const Count length =
      job::step_lengths(varying.setup.scenario, varying.job.data_parallel, varying_steps - 1)
          .back();
  const analysis::Run fixed =
      run(job_of_many_lengths(), {{key, value}, {"workload.seq_len", std::to_string(length)}});
  const auto shared = model_work(program, varying_steps), twin = model_work(fixed.job.program, 2);
  for (std::size_t i = 0; i < std::min(shared.size(), twin.size()); ++i) {
    if (shared[i] != twin[i]) FAIL(shared[i] << " is not " << twin[i]);
  }
  CHECK(shared.size() == twin.size());
}

TEST_CASE("later lengths take a fraction of the rows") {
  const auto rows = [](int steps) {
    const analysis::Run job =
        run(job_of_many_lengths(), {{"workload.steps", std::to_string(steps)}});
    return std::ssize(job.job.program.buffers);
  };
  CHECK(rows(40) - rows(30) < (rows(15) - rows(5)) / 2);
}

TEST_CASE("a failure names the layer that allocates, not the first to use the row") {
  // The one long sample comes after every short one.
  std::string lengths;
  for (int i = 0; i < varying_steps; ++i) lengths += fmt::format("{}, ", 100 + 8 * i);
  const Value job =
      with(job_of_many_lengths(),
           {{"workload.seq_len", fmt::format("{{lengths: [{}4000], max: 4096}}", lengths)},
            {"workload.micro_batch", "1"},
            {"workload.attention", "eager"},
            {"cluster.gpu", "{base: H100-SXM-80GB}"}});
  int shared = 0;
  for (int gib = 14; gib < 22; ++gib) {
    const analysis::Run tight = run(job, {{"cluster.gpu.memory", fmt::format("{} GiB", gib)}});
    const auto oom = analysis::summarize(tight).oom;
    if (!oom || !tight.result.failure) continue;
    const engine::Failure& failure = *tight.result.failure;
    const program::Program& program = tight.job.program;
    if (failure.scope == no<program::ScopeId>) continue;
    CHECK(oom->layer == program.scopes[index(failure.scope)]);
    shared += int{failure.scope != program.buffers[index(failure.buffer)].label.scope};
  }
  CHECK(shared > 0);
}

}  // namespace shardsim::test
