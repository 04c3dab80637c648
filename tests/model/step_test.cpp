// What each step setting does to the bytes and FLOPs of a Llama.
#include "tests/model/traced.hpp"

namespace shardsim::test {
namespace {

constexpr Count layer_weights = hidden * (2 * hidden + 2 * kv_heads * head_size + 3 * inner);
constexpr Count attention_flops = 4 * tokens * seq_len * hidden;
constexpr Count layer_flops = 2 * tokens * layer_weights + attention_flops;
constexpr Bytes logits_bytes = 2 * tokens * vocabulary;

Count forward_flops(const Ledger& ledger) { return ledger.forward.flops; }
Count backward_flops(const Ledger& ledger) { return ledger.backward.flops; }

Job llama(const std::string& settings) { return {"llama", settings}; }

}  // namespace

TEST_CASE("a Llama-3-8B block saves the bytes that PyTorch saves") {
  const Job job = llama(
      "model.hidden_size: 4096, model.num_attention_heads: 32, model.num_key_value_heads: 8, "
      "model.intermediate_size: 14336, micro_batch: 1, seq_len: 2048");
  CHECK(job.saved_per_layer() == 411'320'344);
}

TEST_CASE("backward is twice forward, and fused attention computes its scores again") {
  CHECK(llama("attention: eager").per_layer(forward_flops) == layer_flops);
  CHECK(llama("attention: eager").per_layer(backward_flops) == 2 * layer_flops);
  CHECK(llama("attention: flash").per_layer(backward_flops) ==
        2 * layer_flops + attention_flops / 2);
}

TEST_CASE("only eager attention saves more than twice as much for twice the tokens") {
  const auto excess = [](const char* attention) {
    const Job job = llama(attention);
    return job.with("seq_len: 512").saved_per_layer() - 2 * job.saved_per_layer();
  };
  // The fp32 softmax and its 16-bit copy.
  CHECK(excess("attention: eager") == 2 * 6 * heads * tokens * seq_len);
  CHECK(excess("attention: eager, kernels: fused") == 2 * 2 * heads * tokens * seq_len);
  CHECK(excess("attention: flash") == 0);
}

TEST_CASE("a checkpoint keeps its input and repeats its forward") {
  const Job plain = llama("attention: flash"), full = plain.with("checkpointing: full");
  CHECK(full.saved_per_layer() == stream_bytes);
  const Count usual = plain.per_layer(backward_flops);
  // Unless it is reentrant, it stops before the last matmul, whose result nothing saves.
  CHECK(full.per_layer(backward_flops) == usual + layer_flops - 2 * tokens * inner * hidden);
  CHECK(full.with("strategy.framework: deepspeed").per_layer(backward_flops) ==
        usual + layer_flops);

  const Job selective = plain.with("checkpointing: selective");
  CHECK(selective.saved_per_layer() > full.saved_per_layer());
  CHECK(selective.saved_per_layer() < plain.saved_per_layer() / 2);
  CHECK(selective.flops() > plain.flops());
  CHECK(selective.flops() < full.flops());
}

TEST_CASE("`every` and `fraction` checkpoint their share of the layers") {
  const auto flops = [](const char* kind) {
    return Job{"llama", fmt::format("checkpointing: {}", kind), 12}.flops();
  };
  const Count extra = flops("full") - flops("none");
  CHECK(flops("{every: 3}") == flops("none") + extra / 3);
  CHECK(flops("{fraction: 0.25}") == flops("none") + extra / 4);
}

TEST_CASE("autocast keeps a 16-bit copy of each weight, even under checkpointing") {
  const Job job = llama("precision: bf16-mixed, checkpointing: full, mode: train");
  const auto peak = [](const Ledger& ledger) { return ledger.forward.peak; };
  CHECK(job.saved_per_layer() == 2 * stream_bytes);  // The residual stream is fp32.
  CHECK(job.per_layer(peak) == 2 * stream_bytes + 2 * layer_weights);
}

TEST_CASE("FP8 saves the inputs of matmuls in one byte") {
  const Bytes inputs = tokens * (2 * hidden + inner);
  // Attention keeps its 16-bit output, so that the FP8 copy of it is extra.
  CHECK(megatron("llama", "precision: fp8-mixed").saved_per_layer() ==
        megatron("llama").saved_per_layer() - inputs + tokens * hidden);
}

TEST_CASE("fused and compiled kernels keep the matmuls, and save bytes, traffic and launches") {
  const Job eager = llama("attention: flash");
  const Job fused = eager.with(GENERATE("kernels: fused", "kernels: compiled"));
  CHECK(fused.flops() == eager.flops());
  // Two norms' inputs and results, q, k, v and the attention's result; gate, up and their product;
  // the norms' deviations and the logsumexp.
  CHECK(fused.saved_per_layer() ==
        7 * stream_bytes + 3 * 2 * tokens * inner + 4 * tokens * (2 + heads));
  CHECK(fused.ledger().backward.traffic < eager.ledger().backward.traffic);
  CHECK(fused.ledger().backward.launches < eager.ledger().backward.launches / 2);
}

TEST_CASE("each loss holds its multiple of the 16-bit logits") {
  const auto copies = [](const std::string& settings) {
    const Job job = llama("seq_len: 16384, model.vocab_size: 1048576, mode: train").with(settings);
    return static_cast<double>(job.peak()) / (logits_bytes * 64.0 * 128.0);
  };
  const auto about = [](double value) { return Approx(value).margin(0.06); };
  CHECK(copies("loss: standard") == about(6));  // Three in fp32, in backward.
  CHECK(copies("loss: standard, kernels: compiled") == about(6));
  CHECK(copies("loss: standard, strategy.framework: megatron") == about(3));
  CHECK(copies("loss: chunked") == about(3.25));
  CHECK(copies("loss: chunked, kernels: compiled") == about(1.15));
  CHECK(copies("loss: fused") == about(2));
  CHECK(copies("loss: fused, kernels: fused") == about(1));
  CHECK(copies("loss: fused_linear") < 0.1);
  for (const char* loss : {"loss: fused", "loss: chunked", "loss: fused_linear"})
    CHECK(llama(loss).flops() == Job{}.flops());
}

TEST_CASE("under LoRA only the adapters get gradients") {
  const Job job = llama("attention: flash, lora: {rank: 4, targets: [q_proj, down_proj]}");
  const Count adapters = 4 * (3 * hidden + inner);
  const model::Model built = job.build();
  CHECK(built.facts().trainable_parameters == job.layers * adapters);
  const std::vector<int> gradients = job.ledger().gradients;
  for (std::size_t i = 0; i < gradients.size(); ++i)
    CHECK(gradients[i] == (built.weights(0).parameters[i].adapter ? 1 : 0));
  CHECK(job.per_layer(backward_flops) ==
        2 * tokens * (layer_weights + 2 * adapters) + attention_flops * 5 / 2);
}

TEST_CASE("checkpointed from outside, FSDP1 holds a frozen layer's input and its gradient") {
  const Job job{"llama", "lora: {rank: 4}, checkpointing: full, model.vocab_size: 128", 8};
  const auto peak = [](const Ledger& ledger) { return ledger.backward.peak; };
  const Bytes gradients = 4 * 4 * (3 * hidden + kv_heads * head_size);
  CHECK(job.with("strategy.framework: fsdp2").per_layer(peak) == stream_bytes);
  CHECK(job.with("strategy.framework: fsdp1, software.transformers: 4.46").per_layer(peak) ==
        2 * stream_bytes + gradients);
}

TEST_CASE("NF4 takes 4.127 bits a weight and int8 a scale a row, and neither touches the head") {
  const auto bytes = [](const char* kind) {
    const model::Model built = llama(fmt::format("mode: eval, quantize: {}", kind)).build();
    Bytes total = 0;
    for (const model::Parameter& parameter : built.weights(0).parameters)
      total += parameter.quantized_bytes + parameter.quantization_state;
    return total / built.facts().layers;
  };
  CHECK(bytes("nf4") == layer_weights / 2 + layer_weights / 64 + layer_weights / 4096);
  CHECK(bytes("int8") == layer_weights + 4 * (3 * hidden + 2 * kv_heads * head_size + 2 * inner));
}

TEST_CASE("evaluation saves nothing, and generation only its KV cache") {
  const auto peak = [](const Ledger& ledger) { return ledger.forward.peak; };
  CHECK(llama("mode: eval").per_layer(peak) == 0);
  CHECK(llama("mode: eval").ledger().backward.launches == 0);
  const Job generation = llama("mode: generate, seq_len: 8, new_tokens: 200, attention: flash");
  CHECK(generation.per_layer(peak) == 2 * 2 * batch * (8 + 199) * kv_heads * head_size);
}

TEST_CASE("offloaded activations go to the host once and come back once") {
  const Job job = llama("attention: flash, strategy.offload.activations: cpu");
  const auto host = [](const Ledger& ledger) { return ledger.forward.host_peak; };
  CHECK(job.saved_per_layer() == 0);
  CHECK(job.per_layer(host) == llama("attention: flash").saved_per_layer());
  const auto sizes = [&](Totals Ledger::* pass, TransferKind kind) {
    std::vector<Bytes> all = (job.ledger().*pass).transfers[{model::Axis{}, kind}];
    std::ranges::sort(all);
    return all;
  };
  CHECK(sizes(&Ledger::forward, TransferKind::download) ==
        sizes(&Ledger::backward, TransferKind::upload));
}

TEST_CASE("the layer table adds up to the whole model") {
  const Job job;
  const model::Model built = job.build();
  model::LayerRow total;
  for (const model::LayerRow& row : built.layer_table(plain_settings(job.scenario()))) {
    total.parameters += row.parameters;
    total.forward_flops += row.forward_flops;
    total.saved_bytes += row.saved_bytes;
  }
  CHECK(total.parameters == built.facts().parameters);
  CHECK(total.forward_flops == job.ledger().forward.flops);
  CHECK(total.saved_bytes == job.ledger().forward.left);
}

}  // namespace shardsim::test
