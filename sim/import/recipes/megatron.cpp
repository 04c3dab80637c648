// Megatron-LM, megatron/training/arguments.py.
#include "sim/import/importer.hpp"
#include "sim/import/recipes/finetuning.hpp"
#include "sim/import/recipes/megatron_model.hpp"
#include "sim/import/recipes/objective.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/limits.hpp"

namespace shardsim::importers {
namespace {

/// The arguments that count layers, where a scenario counts stages or gives a share.
void import_layer_counts(ForeignKeys& arguments, Translation& into) {
  const Value given = arguments.peek("num_layers");
  if (given.is_null()) {
    if (const Value method = arguments.peek("recompute_method"); says(method, "block"))
      into.leave_out(method, "needs the number of layers; set workload.checkpointing.fraction");
    return;
  }
  const auto count = [](const Value* value) {
    return value ? value->as_count(1, limits::stages) : 1;
  };
  const Count layers = count(&given), pp = count(into.stated.find_path(keys::pp));
  if (const Value chunk = arguments.take("num_layers_per_virtual_pipeline_stage");
      !chunk.is_null()) {
    into.state(keys::virtual_stages,
               Value::integer(ceil_div(layers, pp * count(&chunk)), chunk.where()));
    into.state(keys::pipeline_schedule, "interleaved", chunk);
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

void import_megatron_job(const Launch& launch, ForeignKeys& arguments, Translation& into) {
  if (into.deepspeed.is_null()) into.state(keys::framework, "megatron", launch.arguments);
  if (const Value format = arguments.peek("fp8_format"); !is_off(format))
    into.state(keys::precision, "fp8-mixed", format);
  import_layer_counts(arguments, into);
  into.builds_own_part = true;
}

void import_megatron(const Tool& /*tool*/, const Launch& launch, ForeignKeys& arguments,
                     Translation& into) {
  import_megatron_job(launch, arguments, into);
  import_megatron_model(launch, arguments, into);
}

bool starts_megatron(const Launch& launch) {
  return launch.runs("*pretrain_gpt.py") && !launch.arguments.find("per_device_train_batch_size");
}

bool starts_megatron_swift(const Launch& launch) {
  return launch.launcher == Launcher::megatron_swift || launch.runs("*swift/cli/_megatron/*");
}

void import_megatron_swift(const Tool& /*tool*/, const Launch& launch, ForeignKeys& arguments,
                           Translation& into) {
  import_megatron_job(launch, arguments, into);
  import_lora(false, arguments, into);
  import_objective(launch, arguments, into);
}

}  // namespace

extern const Importer megatron_importer{"megatron", starts_megatron, import_megatron};
extern const Importer megatron_swift_importer{"megatron-swift", starts_megatron_swift,
                                              import_megatron_swift};

}  // namespace shardsim::importers
