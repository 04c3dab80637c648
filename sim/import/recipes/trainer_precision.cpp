#include "sim/import/recipes/trainer_precision.hpp"

#include "sim/scenario/keys.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::importers {
namespace {

void import_precision_flags(ForeignKeys& arguments, const Where& fallback, Translation& into) {
  constexpr std::string_view key = keys::precision;
  const Value tf32 = arguments.take("tf32"), bf16 = arguments.take("bf16"),
              fp16 = arguments.take("fp16");
  if (into.word(key).empty()) into.assume(key, "fp32", fallback);
  if ((says(tf32, "auto") || is_on(tf32)) && into.word(key) == "fp32")
    into.assume(key, "tf32", tf32.where());
  for (const auto& [flag, precision] : {std::pair{bf16, "bf16-mixed"}, {fp16, "fp16-mixed"}}) {
    if (!says(flag, "auto") && is_on(flag) && into.word(key) != "fp8-mixed")
      into.agree(key, Value::text(precision, flag.where()));
  }
  // bf16 where the GPU has it, and otherwise fp16.
  if ((says(bf16, "auto") || says(fp16, "auto")) && !into.stated.find_path(key)) {
    into.assume(key, "bf16-mixed", (bf16.is_null() ? fp16 : bf16).where());
    into.bf16_or_fp16 = true;
  }
}

bool loads_half(const TrainerTool& tool, const Translation& into) {
  return tool.half_weights == TrainerTool::HalfWeights::always ||
         (tool.half_weights == TrainerTool::HalfWeights::under_lora &&
          !into.word(keys::lora_rank).empty());
}

/// The dtype that the weights are loaded in, and so trained in where nothing makes masters of them.
void import_weights(const TrainerTool& tool, ForeignKeys& arguments, const Where& fallback,
                    Translation& into) {
  constexpr std::string_view key = keys::precision;
  Value loaded = arguments.take({"dtype", "torch_dtype"});
  const bool is_open = loaded.is_null() || says(loaded, "auto");
  if (const Value pure = arguments.take("pure_bf16"); is_open && is_on(pure)) {
    loaded = Value::text("bf16", pure.where());
  } else if (is_open && loads_half(tool, into) && into.word(key).ends_with("16-mixed")) {
    loaded = Value::text(into.word(key).substr(0, 4), fallback);
  } else if (is_open) {
    if (!loaded.is_null())
      into.leave_out(loaded, "is \"auto\"; set strategy.load_dtype if the weights are 16-bit");
    return;
  }
  const Dtype dtype = named<Dtype>(loaded);
  into.bf16_or_fp16 = into.bf16_or_fp16 && is_open;
  const auto set = [&](std::string_view setting) {
    if (into.bf16_or_fp16) {
      into.assume(setting, name_of(dtype), loaded.where());
    } else {
      into.state(setting, name_of(dtype), loaded);
    }
  };
  set(keys::load_dtype);
  // Only FSDP, for what it trains, and DeepSpeed make fp32 masters of weights loaded in 16 bits.
  const std::string framework = into.word(keys::framework);
  const bool upcast = framework.starts_with("fsdp") && into.word(key).ends_with("-mixed") &&
                      into.word(keys::lora_rank).empty();
  if (size_of(dtype) != 2 || upcast || framework == "deepspeed" || !into.deepspeed.is_null())
    return;
  // `--bf16` still puts forward under autocast, which is what casts fp32 adapters.
  const std::string flag = into.word(key);
  if (flag == "fp8-mixed") return;
  if (flag.ends_with("16-mixed")) into.assume(keys::autocast, flag.substr(0, 4), loaded.where());
  set(key);
}

}  // namespace

void import_trainer_precision(const TrainerTool& tool, ForeignKeys& arguments,
                              const Where& fallback, Translation& into) {
  import_precision_flags(arguments, fallback, into);
  import_weights(tool, arguments, fallback, into);
}

}  // namespace shardsim::importers
