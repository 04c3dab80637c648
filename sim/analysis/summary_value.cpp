// The JSON summary. Its keys are public: docs/results.md lists them.
#include "sim/analysis/step.hpp"
#include "sim/analysis/summary.hpp"
#include "sim/scenario/names.hpp"

namespace shardsim::analysis {
namespace {

Value integer(std::int64_t value) { return Value::integer(value); }
Value real(double value) { return Value::real(value); }
Value text(std::string value) { return Value::text(std::move(value)); }
Value bytes_or_null(std::optional<Bytes> value) { return value ? integer(*value) : Value(); }
Value scaled(Bytes bytes, double factor) {
  return integer(static_cast<Bytes>(static_cast<double>(bytes) * factor));
}

template <typename Items, typename Convert>
Value list_of(const Items& items, Convert convert) {
  Value::List list;
  for (const auto& item : items) list.push_back(convert(item));
  return Value::list(std::move(list));
}

Value::Map peak_entries(const Peaks& peaks) {
  return {{"peak_allocated_bytes", integer(peaks.allocated)},
          {"peak_reserved_bytes", integer(peaks.reserved)},
          {"peak_device_bytes", integer(peaks.device)}};
}

Value::Map category_entries(const engine::Breakdown& breakdown) {
  Value::Map entries;
  for (std::size_t category = 0; category < category_count; ++category) {
    entries.emplace_back(name_of(static_cast<Category>(category)), integer(breakdown[category]));
  }
  return entries;
}

Value phases_value(const Summary& summary) {
  Value::Map phases;
  for (std::size_t phase = 0; phase < phase_count; ++phase) {
    if (!summary.phases[phase]) continue;
    phases.emplace_back(name_of(static_cast<Phase>(phase)),
                        Value::map(peak_entries(*summary.phases[phase])));
  }
  return Value::map(std::move(phases));
}

Value memory_value(const MemoryParts& memory) {
  Value::Map parts = category_entries(memory.tensors);
  parts.insert(parts.end(), {{"fragmentation", integer(memory.fragmentation)},
                             {"context", integer(memory.context)},
                             {"communicators", integer(memory.communicators)},
                             {"paged", integer(memory.paged)}});
  return Value::map(std::move(parts));
}

Value owners_value(const engine::OwnerBreakdown& memory) {
  Value::Map owners;
  for (std::size_t owner = 0; owner < owner_count; ++owner) {
    owners.emplace_back(name_of(static_cast<Owner>(owner)), integer(memory[owner]));
  }
  return Value::map(std::move(owners));
}

Value placed_value(const PlacedModules& run) {
  return Value::map({{"device", run.gpu ? integer(*run.gpu) : text("cpu")},
                     {"first", text(run.first)},
                     {"last", text(run.last)},
                     {"bytes", integer(run.bytes)}});
}

Value phase_times_value(const StepTime& time) {
  Value::Map times;
  for (const Phase phase : step_phases)
    times.emplace_back(name_of(phase), real(time.phases[index(phase)]));
  return Value::map(std::move(times));
}

Value live_value(const LiveTensors& live) {
  return Value::map({{"name", text(live.name)},
                     {"category", text(name_of(live.category))},
                     {"count", integer(live.count)},
                     {"bytes", integer(live.bytes)}});
}

Value oom_value(const Oom& oom) {
  return Value::map({
      {"device", text(name_of(oom.device))},
      {"phase", text(name_of(oom.phase))},
      {"rank", integer(oom.rank)},
      {"op", text(oom.layer.empty() ? oom.tensor : oom.layer + " " + oom.tensor)},
      {"layer", text(oom.layer)},
      {"tensor", text(oom.tensor)},
      {"model", text(name_of(oom.owner.value_or(Owner::policy)))},
      {"requested_bytes", integer(oom.requested)},
      {"allocated_bytes", integer(oom.allocated)},
      {"reserved_bytes", integer(oom.reserved)},
      {"capacity_bytes", integer(oom.capacity)},
      {"cause", text(oom.cause)},
      {"unsharded_bytes", bytes_or_null(oom.unsharded)},
      {"memory_bytes", Value::map(category_entries(oom.by_category))},
      {"live", list_of(oom.live, live_value)},
  });
}

Value time_value(const StepTime& time) {
  return Value::map({{"rank", integer(time.rank)},
                     {"compute_s", real(time.compute)},
                     {"communication_s", real(time.communication())},
                     {"offload_s", real(time.offload())},
                     {"idle_s", real(time.idle())}});
}

Value stall_value(const Stall& stall) {
  return Value::map({{"part", text(stall.part)}, {"time_s", real(stall.seconds)}});
}

Value stage_value(const StageSummary& stage) {
  Value::Map entries = peak_entries(stage.peaks);
  entries.emplace_back("compute_s", real(stage.compute_s));
  return Value::map(std::move(entries));
}

Value pipeline_value(const Pipeline& pipeline) {
  return Value::map({{"bubble_s", real(pipeline.bubble_s)},
                     {"limiting_stage", integer(pipeline.limiting_stage)},
                     {"fullest_stage", integer(pipeline.fullest_stage)},
                     {"stages", list_of(pipeline.stages, stage_value)}});
}

Value stats_value(const Summary& summary) {
  return Value::map({{"ops", integer(summary.stats.ops)},
                     {"events", integer(summary.stats.events)},
                     {"solves", integer(summary.stats.solves)},
                     {"rank_classes", integer(static_cast<Count>(summary.rank_classes))},
                     {"split_by", list_of(summary.stats.split_by, text)}});
}

Value traffic_value(const TrafficByKind& kinds) {
  Value::Map map;
  for (const Traffic& traffic : kinds) {
    map.emplace_back(traffic.kind, Value::map({{"count", integer(traffic.count)},
                                               {"bytes", integer(traffic.bytes)}}));
  }
  return Value::map(std::move(map));
}

Value software_value(const Software& software) {
  Value::Map map{{"trainer", Value::text(software.trainer)}};
  for (std::size_t i = 0; i < library_names.size(); ++i) {
    map.emplace_back(library_names[i], Value::text(software.versions[i]));
  }
  return Value::map(std::move(map));
}

}  // namespace

Value to_value(const Summary& summary) {
  return Value::map({
      {"fits", Value::boolean(summary.fits())},
      {"verdict", text(name_of(summary.stated_verdict()))},
      {"verdicts", Value::map({{"gpu", text(name_of(summary.gpu_verdict))},
                               {"host", text(name_of(summary.host.verdict))},
                               {"nvme", text(name_of(summary.nvme.verdict))}})},
      {"oom", summary.oom ? oom_value(*summary.oom) : Value()},
      {"capacity_bytes", integer(summary.capacity)},
      {"headroom_bytes", integer(summary.headroom)},
      {"needed_bytes", integer(summary.needed())},
      {"peak_allocated_bytes", integer(summary.peaks.allocated)},
      {"peak_reserved_bytes", integer(summary.peaks.reserved)},
      {"peak_device_bytes", integer(summary.peaks.device)},
      {"peak_allocated_low_bytes", scaled(summary.peaks.allocated, summary.ranges.allocated.low)},
      {"peak_allocated_high_bytes", scaled(summary.peaks.allocated, summary.ranges.allocated.high)},
      {"peak_device_low_bytes", scaled(summary.peaks.device, summary.ranges.device.low)},
      {"peak_device_high_bytes", scaled(summary.peaks.device, summary.ranges.device.high)},
      {"peak_rank", integer(summary.worst_rank)},
      {"peak_phase", text(name_of(summary.memory.phase))},
      {"memory_bytes", memory_value(summary.memory)},
      {"model_bytes", owners_value(summary.memory.by_owner)},
      {"placement", list_of(summary.placement, placed_value)},
      {"phases", phases_value(summary)},
      {"alloc_retries", integer(summary.retries)},
      {"host_peak_bytes", integer(summary.host.peak)},
      {"host_capacity_bytes", bytes_or_null(summary.host.capacity)},
      {"nvme_peak_bytes", integer(summary.nvme.peak)},
      {"nvme_capacity_bytes", bytes_or_null(summary.nvme.capacity)},
      {"peak_tensor_bytes", integer(summary.peak_tensor_bytes)},
      {"activation_bytes", integer(summary.activation_bytes)},
      {"parameters", integer(summary.parameters)},
      {"trainable_parameters", integer(summary.trainable_parameters)},
      {"world_size", integer(summary.world_size)},
      {"nodes", integer(summary.nodes)},
      {"flops_per_step", integer(summary.flops_per_step)},
      {"tokens_per_step", real(summary.tokens_per_step)},
      {"step_time_s", real(summary.step_time_s)},
      {"step_time_low_s", real(summary.step_time_s * summary.ranges.step_time.low)},
      {"step_time_high_s", real(summary.step_time_s * summary.ranges.step_time.high)},
      {"tokens_per_s_per_gpu", real(summary.tokens_per_s_per_gpu)},
      {"mfu", real(summary.mfu)},
      {"run_time_s", summary.run_time_s ? real(*summary.run_time_s) : Value()},
      {"phase_time_s", phase_times_value(summary.time)},
      {"time_split", time_value(summary.time)},
      {"critical_path", list_of(critical_path(summary.time), stall_value)},
      {"pipeline", summary.pipeline ? pipeline_value(*summary.pipeline) : Value()},
      {"host_tensor_bytes", integer(summary.host_tensor_bytes)},
      {"host_cache_bytes", integer(summary.host_cache_bytes)},
      {"required_bytes", integer(summary.required)},
      {"spare_bytes", integer(summary.spare)},
      {"fit_probability",
       real(std::min(summary.fit_probability, summary.unmodelled.empty() ? 1 : 0.5))},
      {"mfu_dtype", Value::text(std::string(name_of(summary.mfu_dtype)))},
      {"transfers", traffic_value(summary.traffic)},
      {"software", software_value(summary.software)},
      {"warnings", list_of(summary.warnings, text)},
      {"unmodelled", list_of(summary.unmodelled, text)},
      {"stats", stats_value(summary)},
  });
}

}  // namespace shardsim::analysis
