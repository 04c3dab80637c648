#include "tests/input/imports.hpp"

namespace shardsim::test {
namespace {

/// The job of `script` followed by a command whose batch is $B, which starts as 1.
Scenario batch_after(const std::string& script) {
  return launch("B=1\n" + script + "\ntorchrun t.py --per_device_train_batch_size $B");
}

}  // namespace

TEST_CASE("a branch that the script decides is followed") {
  for (const char* script :
       {"X=no; B=2; if [ \"$X\" = yes ]; then B=9; fi",
        "X=7B\nif [ $X = 1B ]; then\n B=8\nelif [[ $X == 7B ]]\nthen B=2\nelse B=9\nfi",
        "X=; if [ -n \"$X\" ]; then B=9; else B=2; fi", "X=false; if ! $X; then B=2; fi",
        "N=4; [ $N -gt 2 ] && B=2 || B=9", "N=4; [ $N -lt 2 ] && { B=9; } || B=2",
        "test 4 -eq 5 || { B=2; }", "X=b; case $X in\n a) B=8;;\n b | c) B=2 ;;\n *) B=9;;\nesac",
        "B=2; if false; then if true; then B=9; fi; torchrun other.py; fi",
        "if [ -f x ]; then B=9; fi; B=2", "cd x && export B=2", "B=2; B=9 python prepare.py"}) {
    INFO(script);
    const Scenario scenario = batch_after(script);
    expect(scenario, "micro_batch: 2");
    CHECK(warnings(scenario).empty());
  }
}

TEST_CASE("a variable that a branch leaves in doubt is named") {
  for (const char* script :
       {"if [ -n \"$BIG\" ]; then B=2; fi", "if grep -q a b; then A=1; else A=0; fi; B=$((A + 2))",
        "[ -f big ] && B=2", "case $1 in a) B=9;; b) B=2;; esac", "while read x; do B=2; done",
        "for B in 2 4; do true; done", "if [ -f x ]; then X=a; fi; if [ $X = a ]; then B=2; fi"}) {
    INFO(script);
    const Scenario scenario = batch_after(script);
    expect(scenario, "micro_batch: 2");
    CHECK_THAT(warnings(scenario), mentions("$B depends on a branch"));
  }
  CHECK(batch_after("if [ -f x ]; then UNUSED=1; fi").warnings.empty());
  CHECK_THAT(warnings(batch_after("[ -f x ] && export NCCL_P2P_DISABLE=1")),
             mentions("$NCCL_P2P_DISABLE depends"));
  CHECK_THROWS_WITH(batch_after(joined(std::vector<std::string_view>(99, "if a; then"), "\n")),
                    mentions("over the limit"));
}

TEST_CASE("an assignment in front of a command is that command's alone") {
  for (const std::string before : {"nohup env", "time", "for i in 1; do", "stdbuf -oL env"})
    expect(launch(before + " CUDA_VISIBLE_DEVICES=0,1 deepspeed t.py"), "world_size: 2");
  expect(launch("CUDA_VISIBLE_DEVICES=0 python prepare.py; deepspeed t.py"), "world_size: null");
}

TEST_CASE("a script's files are those that it would find") {
  const ScratchFolder folder;
  folder.write("ds.json", "zero_optimization: {stage: 1}");
  folder.write("proj/ds.json", "zero_optimization: {stage: 3}");
  folder.write("empty/other.json", "{}");
  const Where job = parse_yaml("{}", folder.write("job.yaml", "")).where();
  const auto after = [&job](const std::string& script) {
    return load({.launch = Value::text(script + "\ndeepspeed t.py --deepspeed ds.json", job)});
  };
  expect(after("cd proj &&"), "zero_stage: 3");
  expect(after("cd elsewhere"), "zero_stage: 1");
  CHECK_THROWS_WITH(after("cd empty"), mentions("is missing from"));
  expect(after("S=2\ncat <<EOT > ./ds.json\n{\"zero_optimization\": {\"stage\": $S}}\nEOT"),
         "zero_stage: 2");
}

}  // namespace shardsim::test
