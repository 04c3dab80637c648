#include <array>

#include "sim/import/importer.hpp"

namespace shardsim::importers {

// Declares an importer that its own file defines, and gives its address.
#define SHARDSIM_IMPORTER(importer) \
  [] {                              \
    extern const Importer importer; \
    return &(importer);             \
  }()

static const auto& all_importers() {
  static const std::array importers{
      SHARDSIM_IMPORTER(megatron_importer),      //
      SHARDSIM_IMPORTER(llamafactory_importer),  //
      SHARDSIM_IMPORTER(swift_importer),         //
      SHARDSIM_IMPORTER(axolotl_importer),       //
      SHARDSIM_IMPORTER(trainer_importer),       // It must stay last.
  };
  return importers;
}

const Importer& importer_for(const Launch& launch, const Value& arguments) {
  for (const Importer* importer : all_importers()) {
    if (importer->recognises(launch, arguments)) return *importer;
  }
  broken_invariant("the last importer recognises every command");
}

std::string spell(const std::string& key, const Value& setting, const Scenario& job) {
  const std::string value =
      setting.kind() == Value::Kind::text ? setting.as_text() : setting.to_string();
  for (const Importer* importer : all_importers()) {
    if (importer->spell == nullptr) continue;
    if (auto words = importer->spell(key, value, job)) return std::move(*words);
  }
  broken_invariant("the last importer spells every key");
}

}  // namespace shardsim::importers
