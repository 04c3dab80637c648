#include <filesystem>

#include "sim/base/text.hpp"
#include "sim/input/catalogue.hpp"
#include "sim/input/file.hpp"
#include "sim/input/hub_cache.hpp"
#include "sim/input/scenario/model_reference.hpp"
#include "sim/input/tracer.hpp"
#include "sim/model/traced/variant.hpp"
#include "sim/scenario/limits.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

Value function_request(const Arguments& arguments, const std::string& model, std::size_t colon) {
  for (const char* flag : {"--head", "--target-len", "--attention"})
    if (arguments.has(flag))
      throw InputError(input::place_of(flag), "the function decides this; leave the flag out");
  const Value file = Value::text(model.substr(0, colon), input::place_of(model.substr(0, colon)));
  static_cast<void>(input::read_text(file.as_text(), arguments.value("MODEL").where()));
  arguments.check_outputs(file);
  return Value().with("file", file).with("function", Value::text(model.substr(colon + 1)));
}

Value config_request(const Arguments& arguments, const std::string& name) {
  const bool trusts = arguments.has("--trust-remote-code");
  const bool on_hub = input::is_hub_id(name) && !std::filesystem::exists(name);
  Value request;
  if (on_hub && trusts) request = request.with("code", Value::text(name));
  if (on_hub && !input::cached_hub_config(name) && !input::catalogue_config(name)) {
    arguments.check_outputs();
    return request.with("name", Value::text(name));
  }
  const ModelSettings model =
      resolve_model(arguments.name_or_mapping("MODEL"), arguments.library());
  const Value& config = model.document;
  if (model::is_traced_graph(config) || (!config.find("model_type") && !config.find("_class_name")))
    throw InputError(config.where(),
                     "this is no config of transformers or diffusers; a layer graph or a traced "
                     "graph runs as it is");
  arguments.check_outputs(config);
  if (trusts && !on_hub && config.where().source) {
    const auto folder = std::filesystem::absolute(*config.where().source).parent_path();
    request = request.with("code", Value::text(folder));
  }
  return request.with("config", config).with("name", Value::text(model.name));
}

Exit trace(const Arguments& arguments) {
  const std::string model = arguments.text("MODEL"), output = arguments.text("--output");
  const std::size_t extension = model.rfind(".py:");
  Value request = extension != std::string::npos ? function_request(arguments, model, extension + 3)
                                                 : config_request(arguments, model);
  const auto chosen = [](const Value& given, const std::vector<std::string_view>& names) {
    return Value::text(std::string(names[given.as_choice(names)]));
  };
  if (arguments.has("--head"))
    request = request.with(
        "head", chosen(arguments.value("--head"),
                       {"causal_lm", "masked_lm", "classification", "question_answering"}));
  if (arguments.has("--attention"))
    request = request.with("attention", chosen(arguments.value("--attention"), {"sdpa", "eager"}));
  Value::List precisions;
  for (const std::string& name : arguments.all("--precision"))
    precisions.push_back(chosen(Value::text(name, input::place_of("--precision")),
                                {"fp32", "half", "fp32-autocast", "half-autocast"}));
  request = request.with("precisions", Value::list(std::move(precisions)));
  for (const auto& [flag, key] :
       {std::pair{"--seq-len", "length"}, {"--target-len", "target_length"}})
    if (arguments.has(flag))
      request =
          request.with(key, Value::integer(arguments.value(flag).as_count(1, limits::seq_len)));

  input::run_tracer(request, output, Value::text(fmt::format("cannot trace {}", excerpt(model))));
  const Value graph =
      resolve_model(Value::text(std::filesystem::absolute(output)), arguments.library()).document;
  print_warnings(model::tracer_warnings(graph));
  print(fmt::format("Wrote {}. Give it as the model of a scenario.\n", excerpt(output)));
  return Exit::success;
}

}  // namespace

Command trace_command() {
  return {.name = "trace",
          .summary = "Record any PyTorch model as a graph that the other commands take",
          .example =
              "shardsim trace openai/whisper-large-v3 -o whisper.json\n"
              "shardsim trace my_net.py:build -o my_net.json",
          .options = {{.names = "MODEL",
                       .help = "A config.json, its folder, a Hugging Face id, or file.py:function",
                       .required = true},
                      {"-o,--output", "FILE.json", "The graph to write", true},
                      {"--head", "HEAD", "The task, as in workload.head"},
                      {"--seq-len", "TOKENS",
                       "Probe near this length, for a model that scales only approximately"},
                      {"--target-len", "TOKENS", "Fix the decoder's length in an encoder-decoder"},
                      {"--attention", "KIND", "Trace only sdpa or only eager, which is quicker"},
                      {.names = "--precision",
                       .value = "KIND",
                       .help = "Trace only fp32, half, fp32-autocast or half-autocast",
                       .repeats = true},
                      {"--trust-remote-code", "", "Run the code that comes with the model"}},
          .run = trace};
}

}  // namespace shardsim::cli
