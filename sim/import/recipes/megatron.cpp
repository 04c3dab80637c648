// Megatron-LM, megatron/training/arguments.py. The model's shape is left to `model`.
#include "sim/base/text.hpp"
#include "sim/import/importer.hpp"
#include "sim/import/recipes/spelling.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

/// The arguments that count layers, where a scenario counts stages or gives a share.
void import_layer_counts(const Launch& launch, ForeignKeys& arguments, Translation& into) {
  const Value* given = launch.arguments.find("num_layers");
  if (!given) return;
  const auto count = [](const Value* value) {
    return value ? value->as_count(1, limits::stages) : 1;
  };
  const Count layers = count(given), pp = count(into.stated.find_path(keys::pp));
  if (const Value chunk = arguments.take("num_layers_per_virtual_pipeline_stage");
      !chunk.is_null()) {
    into.state(keys::virtual_stages,
               Value::integer(ceil_div(layers, pp * count(&chunk)), chunk.where()));
  }
  const Value method = arguments.take("recompute_method"),
              some = arguments.take("recompute_num_layers");
  if (some.is_null() || into.word(keys::checkpointing) != "full") return;
  if (says(method, "block")) {
    const Count stages = pp * count(into.stated.find_path(keys::virtual_stages));
    const double share = static_cast<double>(count(&some) * stages) / static_cast<double>(layers);
    if (share < 1) into.state("workload.checkpointing.fraction", Value::real(share, some.where()));
  } else if (count(&some) > 1) {
    into.warn(some, "is not modelled; each layer is recomputed alone");
  }
}

void warn_of_model_shape(ForeignKeys& arguments, Translation& into) {
  std::vector<std::string> given;
  for (const std::string_view name :
       {"num_layers", "hidden_size", "ffn_hidden_size", "num_attention_heads", "num_query_groups",
        "kv_channels", "num_experts", "max_position_embeddings"}) {
    if (const Value size = arguments.take(name); !size.is_null()) given.push_back(size.where().key);
  }
  if (given.empty()) return;
  into.warnings.push_back(fmt::format(
      "the model's shape comes from `model`, not from the script's {}; check that they agree",
      joined({given.begin(), given.end()})));
}

bool is_megatron(const Launch& launch, const Value& /*arguments*/) {
  const Value& given = launch.arguments;
  return given.find("tensor_model_parallel_size") || given.find("pipeline_model_parallel_size") ||
         (given.find("micro_batch_size") && given.find("num_layers"));
}

void import_megatron(const Launch& launch, const Value& given_arguments, Translation& into) {
  ForeignKeys arguments(given_arguments);
  const Where fallback = default_of("Megatron", launch.arguments);
  if (const Value file = arguments.take("deepspeed_config"); !file.is_null()) into.deepspeed = file;
  if (into.deepspeed.is_null()) into.state(keys::framework, "megatron", launch.arguments);
  into.assume(keys::trainer, "megatron", fallback);
  into.assume(keys::kernels, "fused", fallback);
  into.assume(keys::precision, "fp32", fallback);
  into.assume(keys::moe_token_dispatcher_type, "allgather", fallback);
  for (const auto& [name, key] : {std::pair{"tensor_model_parallel_size", keys::tp},
                                  {"pipeline_model_parallel_size", keys::pp},
                                  {"context_parallel_size", keys::cp},
                                  {"expert_model_parallel_size", keys::ep},
                                  {"sequence_parallel", keys::sequence_parallel},
                                  {"num_virtual_stages_per_pipeline_rank", keys::virtual_stages},
                                  {"micro_batch_size", keys::micro_batch},

                                  {"seq_length", keys::seq_len},
                                  {"recompute_granularity", keys::checkpointing},
                                  {"ddp_bucket_size", keys::bucket_size}}) {
    into.state(key, arguments.take(name));
  }
  for (const std::string name : {"overlap_grad_reduce", "overlap_param_gather", "tp_comm_overlap",
                                 "cp_comm_type", "moe_token_dispatcher_type"}) {
    into.state("strategy.options." + name, arguments.take(name));
  }
  struct Implication {
    std::string_view argument, key, word;
  };
  for (const auto& [argument, key, word] :
       {Implication{"fp16", keys::precision, "fp16-mixed"},
        {"bf16", keys::precision, "bf16-mixed"},
        {"fp8_format", keys::precision, "fp8-mixed"},
        {"use_flash_attn", keys::attention, "flash"},
        {"recompute_activations", keys::checkpointing, "selective"},
        {"checkpoint_activations", keys::checkpointing, "full"},
        {"cross_entropy_loss_fusion", keys::loss, "fused"},
        {"use_distributed_optimizer", keys::zero_stage, "1"},
        {"grad_reduce_in_bf16", keys::reduce_dtype, "bf16"},
        {"num_virtual_stages_per_pipeline_rank", keys::pipeline_schedule, "interleaved"}}) {
    if (const Value given = arguments.take(argument); !is_off(given)) into.state(key, word, given);
  }
  import_layer_counts(launch, arguments, into);
  warn_of_model_shape(arguments, into);
  into.train_batch = arguments.take("global_batch_size");
  arguments.pass({"deepspeed",      "save*",           "lr*",       "min_lr",
                  "weight_decay",   "clip_grad",       "adam_*",    "init_method_std",
                  "seed",           "train_*",         "data_path", "data_cache_path",
                  "data_args_path", "data_impl",       "split",     "tokenizer_*",
                  "vocab_file",     "merge_file",      "log_*",     "tensorboard_*",
                  "wandb_*",        "eval_*",          "load",      "exit_*",
                  "distributed_*",  "use_mcore_models"});
  into.warn_of_unread(arguments);
  into.builds_own_part = true;
}

}  // namespace

extern const Importer megatron_importer{"Megatron", is_megatron, import_megatron,
                                        spell_for_megatron};

}  // namespace shardsim::importers
