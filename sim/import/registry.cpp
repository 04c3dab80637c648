#include <array>

#include "sim/import/importer.hpp"

namespace shardsim::importers {

// Declares an importer that its own file defines, and gives its address.
#define SHARDSIM_IMPORTER(importer) \
  [] {                              \
    extern const Importer importer; \
    return &(importer);             \
  }()

/// Where the options of several fit, the first is taken, so a tool comes before the one it extends.
static const auto& all_importers() {
  static const std::array importers{
      SHARDSIM_IMPORTER(torchtune_importer),        //
      SHARDSIM_IMPORTER(torchtitan_importer),       //
      SHARDSIM_IMPORTER(verl_sft_importer),         //
      SHARDSIM_IMPORTER(verl_importer),             //
      SHARDSIM_IMPORTER(openrlhf_importer),         //
      SHARDSIM_IMPORTER(litgpt_pretrain_importer),  //
      SHARDSIM_IMPORTER(litgpt_importer),           //
      SHARDSIM_IMPORTER(megatron_swift_importer),   //
      SHARDSIM_IMPORTER(megatron_importer),         //
      SHARDSIM_IMPORTER(llamafactory_v1_importer),  //
      SHARDSIM_IMPORTER(llamafactory_importer),     //
      SHARDSIM_IMPORTER(axolotl_importer),          //
      SHARDSIM_IMPORTER(swift_importer),            //
      SHARDSIM_IMPORTER(trl_importer),              //
      &trainer_importer,
  };
  return importers;
}

const Importer* importer_for(const Launch& launch, const Value& given, const Library& library) {
  for (const Importer* importer : all_importers()) {
    if (importer->is_started_by != nullptr && importer->is_started_by(launch)) return importer;
  }
  for (const Importer* importer : all_importers()) {
    if (Tool(importer->table, library).recognises(given)) return importer;
  }
  return nullptr;
}

}  // namespace shardsim::importers
