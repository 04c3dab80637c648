#include "sim/software/software.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/software/release.hpp"

namespace shardsim {
namespace {

Release version_of(std::string_view text) {
  const std::optional<Release> version = parse_release(text);
  ensure(version.has_value(), "versions are checked as they are read");
  return *version;
}

/// The latest release up to the end of the month `date`, or the first if none is so old.
std::string release_of(const Value::Map& months, std::string_view date) {
  const auto later =
      std::ranges::find_if(months, [&](const auto& month) { return month.first > date; });
  return (later == months.begin() ? later : std::prev(later))->second.as_text();
}

/// `range` is ">=A", "<B" or ">=A, <B".
bool is_within(Release version, std::string_view range) {
  return std::ranges::all_of(split(range, ','), [&](std::string_view written) {
    const std::string_view bound = trimmed(written);
    const bool is_lower = bound.starts_with(">=");
    ensure(is_lower || bound.starts_with('<'), "a range of versions has only >= and <");
    Release limit = version_of(bound.substr(is_lower ? 2 : 1));
    std::ranges::replace(limit.parts, Release::last, 0);
    return (version >= limit) == is_lower;
  });
}

/// Whether every condition of a row of the table holds.
bool matches(const Value& row, const Software& software) {
  return std::ranges::all_of(row.entries(), [&](const auto& condition) {
    const auto& [name, wanted] = condition;
    if (name == "source") return true;
    if (name == "trainer") {
      return std::ranges::any_of(wanted.items(), [&](const Value& trainer) {
        return trainer_names[trainer.as_choice({trainer_names.begin(), trainer_names.end()})] ==
               software.trainer;
      });
    }
    const auto position = std::ranges::find(library_names, name) - library_names.begin();
    return is_within(version_of(software.versions.at(position)), wanted.as_text());
  });
}

constexpr auto table_flags = std::to_array<std::pair<std::string_view, bool Behaviours::*>>({
    {"reentrant_checkpointing", &Behaviours::reentrant_checkpointing},
    {"loop_chooses_checkpointing", &Behaviours::loop_chooses_checkpointing},
    {"builds_cache_in_training", &Behaviours::builds_cache_in_training},
    {"keeps_outputs", &Behaviours::keeps_outputs},
    {"autocasts_gathered_weights", &Behaviours::autocasts_gathered_weights},
    {"upcasts_outputs", &Behaviours::upcasts_outputs},
    {"wraps_adapters_apart", &Behaviours::wraps_adapters_apart},
    {"accumulates_without_sync", &Behaviours::accumulates_without_sync},
    {"tiles_logits", &Behaviours::tiles_logits},
    {"selects_log_softmax", &Behaviours::selects_log_softmax},
    {"upcasts_for_log_probs", &Behaviours::upcasts_for_log_probs},
    {"pairs_keep_hidden_states", &Behaviours::pairs_keep_hidden_states},
    {"teacher_outside_fsdp", &Behaviours::teacher_outside_fsdp},
    {"grpo_penalises_kl", &Behaviours::grpo_penalises_kl},
    {"shifts_logits", &Behaviours::shifts_logits},
    {"models_have_own_loss", &Behaviours::models_have_own_loss},
    {"models_have_own_attention", &Behaviours::models_have_own_attention},
    {"rotation_widens_scores", &Behaviours::rotation_widens_scores},
    {"masks_packed_sequences", &Behaviours::masks_packed_sequences},
    {"repeats_kv_for_sdpa", &Behaviours::repeats_kv_for_sdpa},
    {"copies_position_bias", &Behaviours::copies_position_bias},
    {"sdpa_refuses_softcap", &Behaviours::sdpa_refuses_softcap},
    {"loops_over_experts", &Behaviours::loops_over_experts},
    {"experts_save_sorted_rows", &Behaviours::experts_save_sorted_rows},
    {"checkpoints_round_units", &Behaviours::checkpoints_round_units},
    {"zero_grad_keeps_memory", &Behaviours::zero_grad_keeps_memory},
    {"square_backward_copies", &Behaviours::square_backward_copies},
    {"flash_attn_is_first_version", &Behaviours::flash_attn_is_first_version},
    {"sdpa_has_first_flash", &Behaviours::sdpa_has_first_flash},
    {"sdpa_prefers_cudnn", &Behaviours::sdpa_prefers_cudnn},
    {"fusing_leaves_attention", &Behaviours::fusing_leaves_attention},
    {"tanh_gelu_is_one_kernel", &Behaviours::tanh_gelu_is_one_kernel},
    {"loads_kernels_eagerly", &Behaviours::loads_kernels_eagerly},
    {"nf4_matmul_saves_input", &Behaviours::nf4_matmul_saves_input},
    {"pins_exact_sizes", &Behaviours::pins_exact_sizes},
    {"maps_checkpoint", &Behaviours::maps_checkpoint},
    {"balances_by_largest_leaf", &Behaviours::balances_by_largest_leaf},
    {"followers_fill_weights", &Behaviours::followers_fill_weights},
    {"fsdp2_reduces_in_stored_dtype", &Behaviours::fsdp2_reduces_in_stored_dtype},
    {"fsdp2_frees_before_copy_out", &Behaviours::fsdp2_frees_before_copy_out},
    {"fsdp2_wraps_ends", &Behaviours::fsdp2_wraps_ends},
    {"fsdp2_reshards_root", &Behaviours::fsdp2_reshards_root},
    {"fsdp2_skips_autocast", &Behaviours::fsdp2_skips_autocast},
    {"fsdp2_upcasts_whole_model", &Behaviours::fsdp2_upcasts_whole_model},
    {"fsdp2_holds_loaded_weights", &Behaviours::fsdp2_holds_loaded_weights},
    {"zero_flattens_on_gpu", &Behaviours::zero_flattens_on_gpu},
    {"zero_clones_partition", &Behaviours::zero_clones_partition},
    {"zero_buckets_at_first_gradient", &Behaviours::zero_buckets_at_first_gradient},
    {"zero_counts_reducing_passes", &Behaviours::zero_counts_reducing_passes},
    {"zero_uploads_masters", &Behaviours::zero_uploads_masters},
    {"zero_stages_weights", &Behaviours::zero_stages_weights},
    {"zero_accumulates_in_partition", &Behaviours::zero_accumulates_in_partition},
    {"zero_offloads_every_sum", &Behaviours::zero_offloads_every_sum},
    {"zero_checks_overflow_in_fp32", &Behaviours::zero_checks_overflow_in_fp32},
    {"zero_reduces_to_owners", &Behaviours::zero_reduces_to_owners},
    {"zero0_takes_bf16_optimizer", &Behaviours::zero0_takes_bf16_optimizer},
    {"zero0_sums_in_fp32", &Behaviours::zero0_sums_in_fp32},
    {"bf16_optimizer_frees_gradients", &Behaviours::bf16_optimizer_frees_gradients},
    {"zero3_pins_masters", &Behaviours::zero3_pins_masters},
    {"zero3_keeps_adapter_dtype", &Behaviours::zero3_keeps_adapter_dtype},
    {"zero3_casts_offloaded_adapters", &Behaviours::zero3_casts_offloaded_adapters},
    {"zero3_reduces_in_adapter_dtype", &Behaviours::zero3_reduces_in_adapter_dtype},
    {"zero3_keeps_embedding", &Behaviours::zero3_keeps_embedding},
    {"zero3_recounts_at_forward", &Behaviours::zero3_recounts_at_forward},
    {"zero3_always_replaces_linear", &Behaviours::zero3_always_replaces_linear},
    {"zero3_holds_recomputed_weights", &Behaviours::zero3_holds_recomputed_weights},
    {"zero3_has_default_leaves", &Behaviours::zero3_has_default_leaves},
    {"zero3_blocks_on_gathers", &Behaviours::zero3_blocks_on_gathers},
    {"zero3_reduces_each_gradient", &Behaviours::zero3_reduces_each_gradient},
    {"zero3_checks_each_gradient", &Behaviours::zero3_checks_each_gradient},
});

}  // namespace

std::vector<std::string> resolve_versions(Software& software, const Library& library) {
  const Value releases = library.resolve(PresetKind::table, Value::text("releases"));
  std::vector<std::string> warnings;
  std::string last_month;
  for (std::size_t i = 0; i < library_names.size(); ++i) {
    const Value::Map& months = releases.at(library_names[i]).entries();
    const std::string newest = months.back().second.as_text();
    last_month = std::max(last_month, months.back().first);
    std::string& version = software.versions[i];
    if (version.empty())
      version = software.date.empty() ? newest : release_of(months, software.date);
    Release earliest = version_of(version);
    std::ranges::replace(earliest.parts, Release::last, 0);
    if (earliest <= version_of(newest)) continue;
    warnings.push_back(fmt::format(
        "software.{}: {} is newer than {}, the newest release that shardsim follows; assuming that "
        "it behaves the same",
        library_names[i], excerpt(version), newest));
  }
  if (software.date > last_month) {
    warnings.push_back(fmt::format(
        "software.date: shardsim follows releases up to {}, and uses those", last_month));
  }
  return warnings;
}

Behaviours behaviours_of(const Software& software, const Library& library) {
  const Value table = library.resolve(PresetKind::table, Value::text("behaviours"));
  ensure(table.entries().size() == table_flags.size(), "every entry of the table sets a flag");
  Behaviours behaviours{.host_work = read_host_work(library)};
  for (const auto& [name, flag] : table_flags) {
    behaviours.*flag = std::ranges::any_of(
        table.at(name).items(), [&](const Value& row) { return matches(row, software); });
  }
  return behaviours;
}

}  // namespace shardsim
