// transformers 5.27, training_args.py and trainer.py.
#include "sim/import/recipes/trainer.hpp"

#include <array>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/recipes/finetuning.hpp"
#include "sim/import/recipes/fsdp.hpp"
#include "sim/import/recipes/objective.hpp"
#include "sim/import/recipes/trainer_precision.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool is_negative(const Value& number) {
  return !number.is_null() && parse_real(number.as_text()).value_or(0) < 0;
}

/// Each family of scripts has its own name for the length, and -1 for the model's.
void import_length(ForeignKeys& arguments, Translation& into) {
  constexpr auto names = std::to_array<std::string_view>(
      {"max_seq_length", "max_length", "block_size", "model_max_length", "cutoff_len",
       "max_seq_len", "seq_length", "sequence_len", "max_source_length"});
  Value chosen = arguments.take(names);
  if (is_negative(chosen)) chosen = {};
  for (const std::string_view name : names) {
    const Value length = arguments.peek(name);
    if (length.is_null() || is_negative(length) || length.where().is_default) continue;
    if (chosen.is_null()) chosen = length;
    if (length.as_text() != chosen.as_text())
      into.warn(length, fmt::format("differs from {}, which is used", chosen.where().key));
  }
  into.state(keys::seq_len, chosen);
}

void import_batches(ForeignKeys& arguments, Translation& into) {
  into.state(keys::micro_batch, arguments.take({"per_device_train_batch_size",
                                                "per_gpu_train_batch_size", "micro_batch_size"}));
  // Trainer's value replaces accelerate's.
  into.state(keys::grad_accum, arguments.take("gradient_accumulation_steps"));
  import_length(arguments, into);
  for (const std::string_view name : {"sample_packing", "neat_packing", "packing"}) {
    if (const Value packs = arguments.take(name); is_on(packs)) into.state(keys::packing, packs);
  }
  into.state(keys::target_len, arguments.take("max_target_length"));
  // Trainer clips only for a positive norm.
  const Value norm = arguments.take("max_grad_norm");
  into.state(keys::gradient_clipping, is_negative(norm) ? Value::integer(0, norm.where()) : norm);
}

void import_attention(const Value& name, Translation& into) {
  if (name.is_null()) return;
  if (says(name, "flex_attention")) {
    into.warn(name, "'flex_attention' is not modelled; flash attention stands in");
  }
  // Kernels from the Hub have names such as kernels-community/flash-attn2.
  const bool is_flash =
      says(name, "flex_attention") || lower_case(name.as_text()).find("flash") != std::string::npos;
  into.state(keys::attention, is_flash ? Value::text("flash", name.where()) : name);
}

/// `gradient_checkpointing_kwargs` is a mapping in a recipe, and JSON text on a command line.
void import_reentrant(ForeignKeys& arguments, Translation& into) {
  into.state(keys::reentrant, arguments.take({"use_reentrant", "use_reentrant_gc"}));
  Value options = arguments.take("gradient_checkpointing_kwargs");
  if (is_off(options) && !options.is_map()) return;
  if (!options.is_map()) options = input::parse_yaml_at(options.as_text(), options.where());
  ForeignKeys keywords(options);
  into.state(keys::reentrant, keywords.take("use_reentrant"));
  into.finish(keywords);
}

void import_kernels(ForeignKeys& arguments, Translation& into) {
  import_attention(arguments.take({"attn_implementation", "attn_impl"}), into);
  import_reentrant(arguments, into);
  into.state(keys::use_cache, arguments.take("use_cache"));
  const auto if_on = [&](ForeignKeys::Names names, std::string_view key, std::string_view word) {
    if (const Value flag = arguments.take(names); says(flag, "auto") || is_on(flag))
      into.state(key, word, flag);
  };
  if_on({"use_flash_attn", "use_flash_attention_2", "flash_attention"}, keys::attention, "flash");
  // axolotl also takes words for these two, each of which offloads.
  const Value recomputes = arguments.take("gradient_checkpointing");
  const bool offloads_inputs = says_any(recomputes, {"offload", "offload_disk", "unsloth"});
  if (offloads_inputs) into.state(keys::offload_activations, "cpu", recomputes);
  if (offloads_inputs || is_on(recomputes)) into.state(keys::checkpointing, "full", recomputes);
  const Value offloads = arguments.take("activation_offloading");
  if (says_any(offloads, {"legacy", "hidden_states", "disk"}) || is_on(offloads))
    into.state(keys::offload_activations, "cpu", offloads);
  if (says(recomputes, "offload_disk") || says(offloads, "disk"))
    into.warn(says(offloads, "disk") ? offloads : recomputes,
              "offloads to disk, which is not modelled; host memory stands in");
  if_on({"torch_compile"}, keys::kernels, "compiled");
  if_on({"use_liger_kernel", "use_liger"}, keys::kernels, "fused");
  if_on({"use_liger_kernel", "use_liger"}, keys::loss, "fused_linear");
  if_on({"load_in_4bit", "use_4bit_quantization"}, keys::quantize, "nf4");
  if_on({"load_in_8bit", "use_8bit_quantization"}, keys::quantize, "int8");
  if (const Value bits = arguments.take({"bits", "quantization_bit", "quant_bits"});
      !is_off(bits)) {
    const Count width = bits.as_count(1, 32);
    if (width <= 8) into.state(keys::quantize, width == 8 ? "int8" : "nf4", bits);
  }
  if (const Value backend = arguments.take("torch_compile_backend"); !is_off(backend)) {
    into.state(keys::kernels, "compiled", backend);
  }
}

void import_optimizer(ForeignKeys& arguments, const Where& fallback, Translation& into) {
  struct Known {
    std::string_view name, optimizer, implementation;
  };
  constexpr std::array<Known, 16> known{{{"adamw_anyprecision", "adamw", "loop"},
                                         {"ao_adamw_8bit", "adamw-8bit"},
                                         {"adamw_torch_fused", "adamw", "fused"},
                                         {"adamw_apex_fused", "adamw", "fused"},
                                         {"adamw_torch", "adamw", "foreach"},
                                         {"adamw_hf", "adamw", "loop"},
                                         {"adafactor", "adafactor"},
                                         {"sgd", "sgd"},
                                         {"muon", "muon"},
                                         {"lion_32bit", "lion"},
                                         {"adamw_bnb_8bit", "adamw-8bit"},
                                         {"adamw_8bit", "adamw-8bit"},
                                         {"adamw_torch_8bit", "adamw-8bit"},
                                         {"paged_adamw_32bit", "paged-adamw"},
                                         {"paged_adamw", "paged-adamw"},
                                         {"paged_adamw_8bit", "paged-adamw-8bit"}}};
  const Value name = arguments.take("optim");
  for (const Known& optimizer : known) {
    if (!says(name, optimizer.name)) continue;
    into.state(keys::optimizer, optimizer.optimizer, name);
    if (!optimizer.implementation.empty())
      into.state(keys::optimizer_impl, optimizer.implementation, name);
    return;
  }
  if (!name.is_null())
    into.leave_out(name,
                   fmt::format("{} is not modelled; AdamW stands in", excerpt(name.as_text())));
  if (into.word(keys::optimizer).empty()) into.assume(keys::optimizer_impl, "fused", fallback);
}

/// `--fsdp "full_shard auto_wrap offload"`, as `_apply_legacy_fsdp_to_config` reads it.
Value with_fsdp_words(Value config, const Value& words) {
  Value::List items = words.is_list() ? words.items() : Value::List{words};
  const auto has = [&config](const std::string& key) {
    return config.find(key) || config.find("fsdp_" + key);
  };
  for (const Value& item : items) {
    const std::string text = item.as_text();
    for (const std::string_view word : split(text, ' ')) {
      if (word.empty() || parse_bool(word)) continue;
      const Value option = Value::text(std::string(word), words.where());
      const std::size_t choice =
          option.as_choice({"full_shard", "shard_grad_op", "no_shard", "hybrid_shard",
                            "hybrid_shard_zero2", "offload", "auto_wrap"});
      if (choice == 5) config = config.with("cpu_offload", Value::boolean(true, words.where()));
      if (choice >= 5 || has("reshard_after_forward")) continue;
      // Only FSDP1 has the other strategies, so such a command predates FSDP2 as the default.
      if (choice >= 2 && !has("version"))
        config = config.with("version", Value::integer(1, words.where()));
      const Value* version = config.find(config.find("version") ? "version" : "fsdp_version");
      const bool first = version && version->as_count(1, 2) == 1;
      config =
          config.with("reshard_after_forward",
                      first || choice >= 2 ? option : Value::boolean(choice == 0, words.where()));
    }
  }
  return config;
}

void import_fsdp_arguments(const TrainerTool& tool, ForeignKeys& arguments, Translation& into) {
  Value fsdp = arguments.take("fsdp"), fsdp_config = arguments.take("fsdp_config");
  if (tool.rewrite_fsdp) tool.rewrite_fsdp(fsdp, fsdp_config);
  if (is_off(fsdp) && !is_off(fsdp_config))
    into.warn(fsdp_config, "is not read without --fsdp; add that");
  const Value least = arguments.take("fsdp_min_num_params"),
              version = arguments.take("fsdp_version");
  if (is_off(fsdp)) return;
  if (into.word(keys::framework) == "deepspeed")
    into.agree(keys::framework, Value::text("fsdp", fsdp.where()));
  // Trainer builds its own FSDP plugin, whatever accelerate's file says.
  for (const char* key :
       {"sharding", "wrap", "init", "offload.params", "offload.optimizer", "options"}) {
    into.forget(fmt::format("strategy.{}", key));
  }
  Value config = is_off(fsdp_config) ? Value() : into.files.follow(fsdp_config);
  if (!version.is_null()) config = config.without("fsdp_version").with("version", version);
  if (!is_off(least)) config = config.without("fsdp_min_num_params").with("min_num_params", least);
  import_fsdp(with_fsdp_words(config, fsdp), FsdpReader::trainer, fsdp, into);
}

void choose_deepspeed(const TrainerTool& tool, ForeignKeys& arguments, Translation& into) {
  const Value deepspeed = arguments.take({"deepspeed_config", "deepspeed"});
  if (says(deepspeed, "true")) {
    if (into.deepspeed.is_null()) {
      into.deepspeed = chat_configuration(arguments, deepspeed);
      if (into.deepspeed.is_null()) {
        throw InputError(deepspeed.where(),
                         "names no file; add its path, or give it with --deepspeed FILE");
      }
      into.warn(deepspeed, "names no file, so DeepSpeed-Chat's configuration stands in");
    }
  } else if (const Value named = tool.deepspeed_named ? tool.deepspeed_named(deepspeed) : Value();
             !named.is_null()) {
    into.deepspeed = named;
  } else if (!is_off(deepspeed)) {
    into.deepspeed = deepspeed;
  }
}

void import_strategy(const TrainerTool& tool, ForeignKeys& arguments, const Where& fallback,
                     Translation& into) {
  choose_deepspeed(tool, arguments, into);
  import_fsdp_arguments(tool, arguments, into);
  check_wrapped_classes(arguments.take("fsdp_transformer_layer_cls_to_wrap"), into);
  const std::string framework = into.word(keys::framework);
  if (framework.empty()) into.assume(keys::init, "full", fallback);
  // `_build_accelerator_args`, and `no_sync` round all micro-steps but the last.
  if (into.deepspeed.is_null() && framework != "deepspeed")
    into.assume(keys::no_sync, "true", fallback);
  into.state_or(keys::find_unused_parameters, arguments.take("ddp_find_unused_parameters"),
                into.word(keys::checkpointing).empty() ? "true" : "false", fallback);
  into.state(keys::bucket_cap_mb, arguments.take("ddp_bucket_cap_mb"));
  into.state(keys::broadcast_buffers, arguments.take("ddp_broadcast_buffers"));
}

void import_evaluation(ForeignKeys& arguments, const Where& fallback, Translation& into) {
  const Value when = arguments.take({"eval_strategy", "evaluation_strategy"}),
              asked = arguments.take("do_eval");
  const Value predicts = arguments.take("do_predict"), samples = arguments.take("max_eval_samples");
  const Value batch = arguments.take({"per_device_eval_batch_size", "per_gpu_eval_batch_size"});
  const Value moves = arguments.take("eval_accumulation_steps");
  const bool by_batch = arguments.flag("batch_eval_metrics", false);
  const bool only_losses = arguments.flag("prediction_loss_only", false);
  if (is_off(when) && !is_on(asked) && !is_on(predicts)) return;
  into.state(keys::eval_micro_batch, batch);
  into.state_or(keys::eval_samples, samples, "64", default_of("shardsim", Value::null(fallback)));
  into.state(keys::eval_accumulation_steps, moves);
  if (by_batch || only_losses) return;
  if (is_on(predicts)) {
    into.state(keys::eval_keep_logits, "true", predicts);
    if (samples.is_null())
      into.warn(predicts, "keeps the logits of every sample; set workload.eval.samples");
  } else {
    into.warn(is_off(when) ? asked : when,
              "starts an evaluation, which is assumed to keep only the loss; if you use "
              "compute_metrics, set workload.eval.keep_logits and workload.eval.samples");
  }
}

void import_saving(ForeignKeys& arguments, const Where& fallback, Translation& into) {
  const Value when = arguments.take("save_strategy"),
              only_model = arguments.take("save_only_model");
  if (!when.is_null() && is_off(when)) return;
  into.assume(keys::save_optimizer, "true", fallback);
  if (is_on(only_model)) into.state(keys::save_optimizer, "false", only_model);
}

void import_plain_trainer(const Tool& /*tool*/, const Launch& launch, ForeignKeys& arguments,
                          Translation& into) {
  import_trainer({}, launch, arguments, into);
}

}  // namespace

extern const Importer trainer_importer{.table = "trainer", .translate = import_plain_trainer};

void import_trainer(const TrainerTool& tool, const Launch& launch, ForeignKeys& arguments,
                    Translation& into) {
  const Where fallback = default_of("Trainer", launch.arguments);
  assume_model_at(arguments.take({"model_name_or_path", "model_name", "model_id"}), into);
  import_kernels(arguments, into);
  import_strategy(tool, arguments, fallback, into);
  import_batches(arguments, into);
  import_lora(tool.rank_implies_lora, arguments, into);
  import_objective(launch, arguments, into);
  import_optimizer(arguments, fallback, into);
  import_trainer_precision(tool, arguments, fallback, into);
  import_evaluation(arguments, fallback, into);
  import_saving(arguments, fallback, into);
}

}  // namespace shardsim::importers
