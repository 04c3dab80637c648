# Writes the presets under ROOT as the C++ file OUTPUT. Run with `cmake -P`.
set(presets model topology gpu constants table tool)
set(folders models topologies topologies/gpus topologies/constants tables tables/tools)
set(entries "")
foreach(kind folder IN ZIP_LISTS presets folders)
  file(GLOB paths "${ROOT}/${folder}/*.yaml")
  list(SORT paths COMPARE NATURAL CASE INSENSITIVE)
  foreach(path IN LISTS paths)
    get_filename_component(name "${path}" NAME_WLE)
    file(READ "${path}" text)
    string(APPEND entries "      {PresetKind::${kind}, \"${name}\", R\"preset(${text})preset\"},\n")
  endforeach()
endforeach()
file(READ "${ROOT}/models/catalogue.jsonl" catalogue)
file(WRITE "${OUTPUT}" "#include \"sim/input/presets.hpp\"

namespace shardsim::input {

const std::vector<PresetText>& preset_texts() {
  static const std::vector<PresetText> texts{
${entries}  };
  return texts;
}

std::string_view catalogue_text() { return R\"preset(${catalogue})preset\"; }

}  // namespace shardsim::input
")
