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

Value first_sign(const Value::List& signs, std::initializer_list<std::string_view> words) {
  const auto found =
      std::ranges::find_if(signs, [&](const Value& sign) { return says_any(sign, words); });
  return found == signs.end() ? Value() : *found;
}

void import_rollout(const TrainerTool& tool, ForeignKeys& arguments, const Value& cause,
                    Translation& into) {
  const Where fallback = default_of(tool.name, cause);
  const auto count = [](const Value& given, Count usual) {
    return is_off(given) ? usual : given.as_count(1, limits::seq_len);
  };
  // Where a tool has one cap, it is the prompt's.
  const Value cap = into.stated.get(keys::seq_len), prompts = arguments.take("max_prompt_length");
  const Value completions = arguments.take({"max_completion_length", "max_new_tokens"});
  const Count prompt = count(prompts.is_null() ? cap : prompts, tool.prompt_length);
  if (is_off(prompts) && is_off(cap))
    into.warn(cause, fmt::format("the longest prompt is not given, and is taken to have {} tokens",
                                 prompt));
  const Where place = completions.is_null() ? fallback : completions.where();
  into.state(keys::rollout_prompt_len,
             Value::integer(prompt, prompts.is_null() ? place : prompts.where()));
  into.state(keys::seq_len,
             Value::integer(prompt + count(completions, tool.completion_length), place));

  const Value uses_vllm = arguments.take("use_vllm"), mode = arguments.take("vllm_mode");
  const Value host = arguments.take({"vllm_server_host", "vllm_server_base_url"});
  const Value share = arguments.take("vllm_gpu_memory_utilization");
  const Value sleeps = arguments.take({"vllm_enable_sleep_mode", "sleep_level"});
  const Value ways = arguments.take("vllm_tensor_parallel_size");
  arguments.pass({"num_generations", "reward_*", "temperature", "top_p", "top_k", "vllm_server_*"});
  if (!is_on(uses_vllm)) return;
  const bool has_server = says(mode, "server") || (mode.is_null() && !is_off(host));
  into.state(keys::rollout_engine, has_server ? "server" : "vllm",
             mode.is_null() ? uses_vllm : mode);
  if (has_server) return;
  into.state_or(keys::rollout_gpu_memory_utilization, share, tool.vllm_share, fallback);
  into.state_or(keys::rollout_tensor_parallel, ways, "1", fallback);
  if (!is_off(sleeps)) into.state(keys::rollout_sleep, "true", sleeps);
}

void import_grpo(const TrainerTool& tool, ForeignKeys& arguments, const Value& sign,
                 Translation& into) {
  into.state(keys::objective, "grpo", sign);
  if (says(sign, "ppo"))
    into.warn(
        sign,
        "PPO's critic and reward models are not modelled; GRPO stands in, and needs less memory");
  import_rollout(tool, arguments, sign, into);
  const Value beta = arguments.take("beta");
  if (beta.is_null()) return;
  const char* with_kl = into.word(keys::lora_rank).empty() ? "copy" : "adapters_off";
  into.state(keys::reference, beta.as_real(0, 1e6) > 0 ? with_kl : "none", beta);
}

void import_distillation(const TrainerTool& tool, ForeignKeys& arguments, const Value& sign,
                         Translation& into) {
  const Value teacher = arguments.take({"teacher_model", "teacher_model_name_or_path"});
  if (teacher.is_null())
    return into.warn(sign,
                     "suggests distillation, but no teacher is named; set workload.objective and "
                     "workload.teacher");
  into.state(keys::objective, "distill", sign);
  into.state(keys::teacher, teacher);
  // `max_length` covers prompt and completion here, and the share `lmbda` of the batches is
  // generated.
  const Value share = arguments.take("lmbda");
  if (share.is_null() || share.as_real(0, 1) > 0)
    into.warn(
        sign,
        fmt::format(
            "{} also has the student generate some batches; for its time, set workload.rollout",
            tool.name));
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

void import_objective(const TrainerTool& tool, const Launch& launch, ForeignKeys& arguments,
                      Translation& into) {
  Value::List signs = words_in_name(launch.script);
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
    import_grpo(tool, arguments, online, into);
  } else if (const Value taught = first_sign(signs, {"gkd", "distillation"}); !taught.is_null()) {
    import_distillation(tool, arguments, taught, into);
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
    if (tool.trainer == "transformers") into.assume(keys::trainer, "trl", objective.where());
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
