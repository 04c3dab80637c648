// verl 0.4.1, workers/fsdp_workers.py and trainer/ppo/ray_trainer.py. A step here is one update of
// the actor, with the generation of its own samples.
#include "sim/import/importer.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

bool starts_verl_sft(const Launch& launch) {
  return launch.runs("*verl[/.]trainer[/.]*sft_trainer*");
}
bool starts_verl(const Launch& launch) { return launch.runs("*verl[/.]trainer[/.]main_ppo*"); }
bool starts_through_ray(const Launch& /*launch*/) { return true; }

/// verl counts prompts, each of which has `rollout.n` samples.
void import_verl_batches(ForeignKeys& options, Translation& into) {
  const Value prompt = options.peek("data_max_prompt_length"),
              response = options.take("data_max_response_length");
  const Count length = prompt.as_count(1, limits::seq_len) + response.as_count(1, limits::seq_len);
  into.state(keys::seq_len,
             Value::integer(length, (response.where().is_default ? prompt : response).where()));
  const Value prompts = options.take("actor_ppo_mini_batch_size");
  into.train_batch = Value::integer(
      prompts.as_count(1, limits::samples) * options.take("rollout_n").as_count(1, 4096),
      prompts.where());

  const Value dynamic = options.take("actor_use_dynamic_bsz"),
              budget = options.take("actor_ppo_max_token_len_per_gpu");
  const Value over_all = options.take("actor_ppo_micro_batch_size"),
              context = into.stated.get(keys::cp);
  const Count sharers = context.is_null() ? 1 : context.as_count(1, 4096);
  if (is_on(dynamic)) {  // As many of the longest samples as the budget of tokens holds.
    const Count samples = budget.as_count(1, limits::micro_batch_tokens) * sharers / length;
    into.state(keys::micro_batch, Value::integer(std::max<Count>(samples, 1), dynamic.where()));
  } else if (const Value world = into.stated.get(keys::world_size);
             !is_off(over_all) && !world.is_null()) {
    const Count samples =
        over_all.as_count(1, limits::samples) * sharers / world.as_count(1, limits::ranks);
    into.state(keys::micro_batch, Value::integer(std::max<Count>(samples, 1), over_all.where()));
  } else if (into.word(keys::micro_batch).empty()) {
    into.state(keys::micro_batch, Value::integer(1, prompts.where()));
    into.leave_out(prompts,
                   "has no micro-batch beside it, so 1 is taken; set workload.micro_batch");
  }
}

void import_verl(const Tool& /*tool*/, const Launch& /*launch*/, ForeignKeys& options,
                 Translation& into) {
  Value each = options.take("trainer_n_gpus_per_node");
  Where place = each.where();
  place.is_default = false;
  into.state_nodes(each.placed(place), options.take("trainer_nnodes"));
  import_verl_batches(options, into);

  const Value targets = options.take("model_target_modules");
  const bool adapts = !into.word(keys::lora_rank).empty();
  if (adapts) into.state_or(keys::lora_targets, targets, "all-linear", place);
  const Value in_loss = options.take("actor_use_kl_loss"),
              in_reward = options.take("algorithm_use_kl_in_reward");
  const bool penalises = is_on(in_loss) || is_on(in_reward);
  into.assume(keys::reference, !penalises ? "none" : adapts ? "adapters_off" : "copy", place);
  if (penalises && !adapts) {
    into.warn(
        is_on(in_loss) ? in_loss : in_reward,
        "needs a reference, which verl keeps on the host; its shards are counted on the GPUs");
  }
  if (const Value estimator = options.take("algorithm_adv_estimator"); says(estimator, "gae"))
    into.leave_out(estimator,
                   "is gae, whose critic is not modelled; GRPO stands in, and needs less memory");
}

}  // namespace

extern const Importer verl_importer{"verl", starts_verl, import_verl, starts_through_ray};
extern const Importer verl_sft_importer{"verl-sft", starts_verl_sft};

}  // namespace shardsim::importers
