// Sources: the configs of TRL 0.24 and 1.21, LLaMA-Factory 0.9's `stage` and `pref_loss`, axolotl's
// `rl`, and ms-swift's `rlhf_type`.
#include "sim/import/recipes/objective.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

/// "run" and "dpo" from scripts/run_dpo.py.
Value::List words_in_name(const Value& script) {
  std::string name = script.as_text();
  name.erase(0, name.rfind('/') + 1);
  std::ranges::replace_if(name, [](char c) { return c == '.' || c == '-'; }, '_');
  Value::List words;
  for (const std::string_view word : split(name, '_'))
    words.push_back(Value::text(std::string(word), script.where()));
  return words;
}

/// Of a recipe that came without a command. Most tools have a key for the objective, and then the
/// file's name is no sign. TRL's recipes show theirs by their other options.
Value::List signs_in_recipe(const ForeignKeys& arguments, Value::List in_name,
                            const Translation& into) {
  if (into.word(keys::trainer) != "trl" && into.word(keys::trainer) != "transformers") return {};
  for (const auto& [option, objective] : {std::pair{"teacher_model_name_or_path", "gkd"},
                                          {"num_generations", "grpo"},
                                          {"reward_funcs", "grpo"},
                                          {"max_completion_length", "grpo"},
                                          {"beta", "dpo"}}) {
    const Value given = arguments.peek(option);
    if (given.is_null() || given.where().is_default) continue;
    in_name.push_back(Value::text(objective, given.where()));
    break;
  }
  return in_name;
}

Value first_sign(const Value::List& signs, std::initializer_list<std::string_view> words) {
  const auto found =
      std::ranges::find_if(signs, [&](const Value& sign) { return says_any(sign, words); });
  return found == signs.end() ? Value() : *found;
}

void import_rollout(ForeignKeys& arguments, const Value& cause, Translation& into) {
  constexpr Count usual_prompt = 512, usual_completion = 256;
  // Where a tool has one cap, it is the prompt's.
  const Value cap = into.stated.get(keys::seq_len), own = arguments.take("max_prompt_length");
  const Value prompts = is_off(own) ? cap : own;
  const Value completions = arguments.take({"max_completion_length", "max_new_tokens"});
  const Count prompt = is_off(prompts) ? usual_prompt : prompts.as_count(1, limits::seq_len);
  const Count completion =
      is_off(completions) ? usual_completion : completions.as_count(1, limits::seq_len);
  Where place = (is_off(prompts) ? cause : prompts).where();
  place.is_default = place.is_default || is_off(prompts);
  if (is_off(prompts))
    into.unset_keys.insert(into.unset_keys.end(), {keys::rollout_prompt_len, keys::seq_len});
  into.state(keys::rollout_prompt_len, Value::integer(prompt, place));
  into.state(keys::seq_len, Value::integer(prompt + completion, place));

  const Value uses_vllm = arguments.take("use_vllm"), mode = arguments.take("vllm_mode");
  const Value host = arguments.take({"vllm_server_host", "vllm_server_base_url"});
  const Value share = arguments.take("vllm_gpu_memory_utilization");
  const Value sleeps = arguments.take({"vllm_enable_sleep_mode", "sleep_level"});
  const Value ways = arguments.take("vllm_tensor_parallel_size");
  arguments.pass({"num_generations", "reward_funcs", "vllm_server_*"});
  if (!is_on(uses_vllm)) return;
  const bool is_chosen = !mode.is_null() && !mode.where().is_default;
  const bool has_server = says(mode, "server") || (!is_chosen && !is_off(host));
  into.state(keys::rollout_engine, has_server ? "server" : "vllm", is_chosen ? mode : uses_vllm);
  if (has_server) return;
  into.state(keys::rollout_gpu_memory_utilization, share);
  into.state_or(keys::rollout_tensor_parallel, ways, "1", cause.where());
  if (!is_off(sleeps)) into.state(keys::rollout_sleep, "true", sleeps);
}

void import_grpo(ForeignKeys& arguments, const Value& sign, Translation& into) {
  into.state(keys::objective, "grpo", sign);
  if (says(sign, "ppo"))
    into.leave_out(
        sign,
        "PPO's critic and reward models are not modelled; GRPO stands in, and needs less memory");
  import_rollout(arguments, sign, into);
  const Value beta = arguments.take("beta");
  if (beta.is_null()) return;
  const char* with_kl = into.word(keys::lora_rank).empty() ? "copy" : "adapters_off";
  into.state(keys::reference, beta.as_real(0, 1e6) > 0 ? with_kl : "none", beta);
}

void import_distillation(ForeignKeys& arguments, const Value& sign, Translation& into) {
  const Value teacher = arguments.take({"teacher_model", "teacher_model_name_or_path"});
  if (teacher.is_null())
    return into.leave_out(
        sign,
        "suggests distillation, but no teacher is named; set workload.objective and "
        "workload.teacher");
  into.state(keys::objective, "distill", sign);
  into.state(keys::teacher, teacher);
  // `max_length` covers prompt and completion here, and the share `lmbda` of the batches is
  // generated.
  const Value share = arguments.take("lmbda");
  if (share.is_null() || share.as_real(0, 1) > 0)
    into.warn(sign,
              "also has the student generate some batches; for that time, set workload.rollout");
  arguments.pass({"beta", "temperature", "max_completion_length", "max_new_tokens"});
}

void import_dpo(ForeignKeys& arguments, const Value& sign, Translation& into) {
  into.state(keys::objective, "dpo", sign);
  if (says(sign, "kto"))
    into.warn(sign, "KTO also runs two sequences for each sample, so DPO stands in");
  if (const Value model = arguments.take("ref_model"); !is_off(model))
    into.state(keys::reference, "copy", model);
  if (const Value ahead = arguments.take("precompute_ref_log_probs"); is_on(ahead))
    into.state(keys::reference, "none", ahead);
}

}  // namespace

void import_objective(const Launch& launch, ForeignKeys& arguments, Translation& into) {
  Value::List signs = words_in_name(launch.script);
  if (launch.launcher == Launcher::none) signs = signs_in_recipe(arguments, signs, into);
  for (const std::string_view name : {"stage", "rl", "rlhf_type", "task_name"})
    signs.insert(signs.begin(), arguments.take(name));
  // Other scripts mean ZeRO's by `--stage`.
  if (const Value stage = arguments.take("stage"); says_any(stage, {"1", "2", "3"}))
    into.warn(stage, "is not read; set strategy.zero_stage if it is ZeRO's");
  const Value pairs = first_sign(signs, {"dpo", "ipo", "kto", "rlhf"}),
              loss = arguments.take("pref_loss");
  const Value unreferenced = !pairs.is_null() && says_any(loss, {"orpo", "simpo"})
                                 ? loss
                                 : first_sign(signs, {"orpo", "cpo", "simpo", "rm", "reward"});
  if (const Value online = first_sign(signs, {"grpo", "gdpo", "rloo", "ppo"}); !online.is_null()) {
    import_grpo(arguments, online, into);
  } else if (const Value taught = first_sign(signs, {"gkd", "distillation"}); !taught.is_null()) {
    import_distillation(arguments, taught, into);
  } else if (!unreferenced.is_null()) {
    into.state(keys::objective, "pairwise", unreferenced);
    if (says_any(unreferenced, {"rm", "reward"}))
      into.state(keys::head, "classification", unreferenced);
  } else if (!pairs.is_null()) {
    import_dpo(arguments, pairs, into);
  }
  if (const Value objective = into.stated.get(keys::objective); !objective.is_null()) {
    arguments.pass({"beta", "pref_*", "dpo_*", "simpo_gamma", "max_prompt_length"});
    // Trainer itself has no other objective.
    if (into.word(keys::trainer) == "transformers")
      into.assume(keys::trainer, "trl", objective.where());
    return;
  }
  for (const auto& [head, sign] :
       {std::pair{"classification",
                  first_sign(signs, {"glue", "xnli", "classification", "cola", "mnli", "mrpc",
                                     "qnli", "qqp", "rte", "sst2", "stsb", "wnli"})},
        {"question_answering", first_sign(signs, {"qa", "squad"})}}) {
    if (!sign.is_null()) into.head = Value::text(head, sign.where());
  }
}

}  // namespace shardsim::importers
