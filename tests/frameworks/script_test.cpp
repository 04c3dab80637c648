// The driver runs any script, including one that no scenario produces.
#include "sim/program/verify.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {

TEST_CASE("a frozen second model adds its weights and its forward to the job") {
  const std::string framework = GENERATE("ddp", "fsdp1", "fsdp2", "deepspeed_stage_3");
  const Value document =
      with(input::parse_yaml("{model: gpt2, cluster: dgx-a100, workload: {seq_len: 128}}"),
           {{"strategy", framework}});
  const analysis::Run student = run(document);
  const analysis::Run teacher = run(document, {{"workload.mode", "eval"}});

  job::Script script = job::script_for(student.setup.scenario, student.setup.model);
  script.participants.push_back({teacher.setup.scenario, teacher.setup.model});
  script.step.each_micro_batch = {job::Forward{.participant = 1, .with_gradients = false},
                                  job::Forward{}, job::Backward{}};
  const job::LoweredJob both = job::lower(script, student.setup.platform());

  CHECK(program::verify(both.program) == std::vector<std::string>{});
  CHECK(both.model_flops_per_step ==
        student.job.model_flops_per_step + teacher.job.model_flops_per_step);
}

}  // namespace shardsim::test
