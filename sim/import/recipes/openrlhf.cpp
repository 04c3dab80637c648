// OpenRLHF 0.8.5 and 0.11.2, cli/train_*.py.
#include "sim/import/importer.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

bool starts_openrlhf(const Launch& launch) { return launch.runs("*openrlhf[/.]cli[/.]train_*"); }
bool runs_ray_actors(const Launch& launch) { return launch.runs("*train_ppo_ray*"); }

void import_openrlhf_rollout(const Launch& launch, ForeignKeys& options, Translation& into) {
  const Value each = options.take("actor_num_gpus_per_node");
  Where place = each.where();
  place.is_default = false;
  into.state_nodes(each.placed(place), options.take("actor_num_nodes"));
  into.state(keys::objective, "grpo", launch.script);
  if (const Value estimator = options.take("advantage_estimator"); says(estimator, "gae"))
    into.leave_out(estimator,
                   "is gae, whose critic is not modelled; GRPO stands in, and needs less memory");

  // Older releases give the two parts of a sample, and newer ones the whole.
  const Value given = options.take("prompt_max_len"), completion = options.take("generate_max_len");
  const Count answer = completion.as_count(1, limits::seq_len);
  const Value whole = into.stated.get(keys::seq_len);
  const Count prompt = !given.is_null() ? given.as_count(1, limits::seq_len)
                       : whole.is_null()
                           ? 1024
                           : std::max<Count>(whole.as_count(1, limits::seq_len) - answer, 1);
  into.state(keys::rollout_prompt_len,
             Value::integer(prompt, (given.is_null() ? launch.script : given).where()));
  if (whole.is_null())
    into.state(keys::seq_len, Value::integer(prompt + answer, launch.script.where()));

  const bool shares_all = options.flag("colocate_all_models", false);
  const bool shares_reference =
      !is_off(options.take({"colocate_actor_ref", "train_colocate_actor_ref"}));
  const bool penalises = options.take("init_kl_coef").as_real(0, 1e6) > 0;
  into.state(keys::reference, penalises && (shares_all || shares_reference) ? "copy" : "none",
             launch.script);
  into.state(keys::rollout_engine, shares_all ? "vllm" : "server", launch.script);
  into.state(keys::rollout_gpu_memory_utilization, options.take("vllm_gpu_memory_utilization"));
  into.state(keys::rollout_tensor_parallel, options.take("vllm_tensor_parallel_size"));
  into.state(keys::rollout_sleep, options.take("vllm_enable_sleep"));
}

void import_openrlhf(const Tool& /*tool*/, const Launch& launch, ForeignKeys& options,
                     Translation& into) {
  into.state(keys::framework, "deepspeed", launch.script);
  const Value targets = options.take("target_modules"), dropout = options.take("lora_dropout");
  if (!into.word(keys::lora_rank).empty()) {
    const Value names =
        targets.is_null() ? Value() : Value::text(joined_names(targets), targets.where());
    into.state_or(keys::lora_targets, names, "all-linear", launch.script.where());
    into.state(keys::lora_dropout, dropout);
  }
  if (runs_ray_actors(launch)) {
    import_openrlhf_rollout(launch, options, into);
  } else if (launch.runs("*train_dpo*") || launch.runs("*train_kto*")) {
    into.state(keys::objective, "dpo", launch.script);
    into.state(keys::reference, "copy", launch.script);
  } else if (launch.runs("*train_rm*")) {
    into.state(keys::objective, "pairwise", launch.script);
    into.state(keys::head, "classification", launch.script);
  } else if (const Value teacher = options.take("teacher_model"); !teacher.is_null()) {
    into.state(keys::objective, "distill", teacher);
    into.state(keys::teacher, teacher);
  }
}

}  // namespace

extern const Importer openrlhf_importer{"openrlhf", starts_openrlhf, import_openrlhf,
                                        runs_ray_actors};

}  // namespace shardsim::importers
