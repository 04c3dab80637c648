#include "sim/scenario/names.hpp"

namespace shardsim {

const Spellings<Attention>& spellings(Attention) {
  using enum Attention;
  static const Spellings<Attention> table{{"eager", eager},
                                          {"sdpa", sdpa},
                                          {"flash", flash},
                                          {"flash_attention_2", flash},
                                          {"flash_attention_3", flash}};
  return table;
}

const Spellings<BackwardPrefetch>& spellings(BackwardPrefetch) {
  using enum BackwardPrefetch;
  static const Spellings<BackwardPrefetch> table{
      {"BACKWARD_PRE", pre}, {"BACKWARD_POST", post}, {"none", none}, {"NO_PREFETCH", none}};
  return table;
}

const Spellings<ContextExchange>& spellings(ContextExchange) {
  using enum ContextExchange;
  static const Spellings<ContextExchange> table{
      {"p2p", p2p}, {"all_gather", all_gather}, {"a2a", a2a}};
  return table;
}

const Spellings<Dtype>& spellings(Dtype) {
  using enum Dtype;
  static const Spellings<Dtype> table{
      {"fp32", fp32},    {"bf16", bf16},     {"fp16", fp16},   {"fp64", fp64}, {"tf32", tf32},
      {"fp8", fp8},      {"int64", int64},   {"int32", int32}, {"int8", int8}, {"bool", boolean},
      {"float32", fp32}, {"bfloat16", bf16}, {"float16", fp16}};
  return table;
}

const Spellings<Head>& spellings(Head) {
  using enum Head;
  static const Spellings<Head> table{{"usual", usual},
                                     {"causal_lm", causal_lm},
                                     {"masked_lm", masked_lm},
                                     {"classification", classification},
                                     {"question_answering", question_answering}};
  return table;
}

const Spellings<Init>& spellings(Init) {
  using enum Init;
  static const Spellings<Init> table{
      {"sharded", sharded}, {"rank0", rank0}, {"full", full}, {"device", device}};
  return table;
}

const Spellings<IntraNode>& spellings(IntraNode) {
  using enum IntraNode;
  static const Spellings<IntraNode> table{
      {"nvswitch", nvswitch}, {"nvlink", nvlink}, {"pcie", pcie}};
  return table;
}

const Spellings<Kernels>& spellings(Kernels) {
  using enum Kernels;
  static const Spellings<Kernels> table{{"eager", eager}, {"compiled", compiled}, {"fused", fused}};
  return table;
}

const Spellings<Loss>& spellings(Loss) {
  using enum Loss;
  static const Spellings<Loss> table{{"standard", standard},
                                     {"fused", fused},
                                     {"chunked", chunked},
                                     {"fused_linear", fused_linear}};
  return table;
}

const Spellings<Mode>& spellings(Mode) {
  using enum Mode;
  static const Spellings<Mode> table{{"train", train}, {"eval", eval}, {"generate", generate}};
  return table;
}

const Spellings<NetworkKind>& spellings(NetworkKind) {
  using enum NetworkKind;
  static const Spellings<NetworkKind> table{{"infiniband", infiniband},
                                            {"roce", roce},
                                            {"efa", efa},
                                            {"ethernet", ethernet},
                                            {"nvlink", nvlink}};
  return table;
}

const Spellings<Objective>& spellings(Objective) {
  using enum Objective;
  static const Spellings<Objective> table{
      {"sft", sft}, {"dpo", dpo}, {"pairwise", pairwise}, {"distill", distill}, {"grpo", grpo}};
  return table;
}

const Spellings<ReferencePolicy>& spellings(ReferencePolicy) {
  using enum ReferencePolicy;
  static const Spellings<ReferencePolicy> table{
      {"auto", automatic}, {"copy", copy}, {"adapters_off", adapters_off}, {"none", none}};
  return table;
}

const Spellings<RolloutEngine>& spellings(RolloutEngine) {
  using enum RolloutEngine;
  static const Spellings<RolloutEngine> table{
      {"transformers", transformers}, {"vllm", vllm}, {"server", server}};
  return table;
}

const Spellings<Optimizer>& spellings(Optimizer) {
  using enum Optimizer;
  static const Spellings<Optimizer> table{{"adamw", adamw},
                                          {"adam", adam},
                                          {"sgd", sgd},
                                          {"sgd-momentum", sgd_momentum},
                                          {"adadelta", adadelta},
                                          {"lion", lion},
                                          {"adafactor", adafactor},
                                          {"muon", muon},
                                          {"adamw-8bit", adamw_8bit},
                                          {"paged-adamw", paged_adamw},
                                          {"paged-adamw-8bit", paged_adamw_8bit}};
  return table;
}

const Spellings<OptimizerImpl>& spellings(OptimizerImpl) {
  using enum OptimizerImpl;
  static const Spellings<OptimizerImpl> table{
      {"foreach", foreach}, {"fused", fused}, {"loop", loop}};
  return table;
}

const Spellings<Precision>& spellings(Precision) {
  using enum Precision;
  static const Spellings<Precision> table{{"fp32", fp32},
                                          {"tf32", tf32},
                                          {"bf16", bf16},
                                          {"fp16", fp16},
                                          {"bf16-mixed", bf16_mixed},
                                          {"fp16-mixed", fp16_mixed},
                                          {"fp8-mixed", fp8_mixed},
                                          {"32-true", fp32},
                                          {"bf16-true", bf16},
                                          {"16-true", fp16},
                                          {"16-mixed", fp16_mixed}};
  return table;
}

const Spellings<Autocast>& spellings(Autocast) {
  using enum Autocast;
  static const Spellings<Autocast> table{{"none", none},  {"bf16", bf16},     {"fp16", fp16},
                                         {"false", none}, {"bfloat16", bf16}, {"float16", fp16}};
  return table;
}

const Spellings<Quantize>& spellings(Quantize) {
  using enum Quantize;
  static const Spellings<Quantize> table{{"none", none}, {"nf4", nf4}, {"int8", int8},
                                         {"int4", int4}, {"fp8", fp8}, {"mxfp4", mxfp4}};
  return table;
}

const Spellings<Schedule>& spellings(Schedule) {
  using enum Schedule;
  static const Spellings<Schedule> table{
      {"gpipe", gpipe}, {"1f1b", one_f_one_b}, {"interleaved", interleaved}};
  return table;
}

const Spellings<Sharding>& spellings(Sharding) {
  using enum Sharding;
  static const Spellings<Sharding> table{{"full", full},
                                         {"grad_op", grad_op},
                                         {"hybrid", hybrid},
                                         {"hybrid_grad_op", hybrid_grad_op},
                                         {"none", none},
                                         {"FULL_SHARD", full},
                                         {"SHARD_GRAD_OP", grad_op},
                                         {"HYBRID_SHARD", hybrid},
                                         {"HYBRID_SHARD_ZERO2", hybrid_grad_op},
                                         {"NO_SHARD", none}};
  return table;
}

const Spellings<Tier>& spellings(Tier) {
  using enum Tier;
  static const Spellings<Tier> table{{"none", none}, {"cpu", cpu}, {"nvme", nvme}};
  return table;
}

const Spellings<TokenDispatcher>& spellings(TokenDispatcher) {
  using enum TokenDispatcher;
  static const Spellings<TokenDispatcher> table{{"alltoall", alltoall}, {"allgather", allgather}};
  return table;
}

}  // namespace shardsim
