# One static library per folder. A folder includes only those that it USES, all of them above it.
function(shardsim_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.hpp)
  add_library(shardsim_${name} STATIC ${sources})
  shardsim_unity(shardsim_${name})
  list(TRANSFORM arg_USES PREPEND shardsim_)
  set_target_properties(shardsim_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(shardsim_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(shardsim_${name} PUBLIC fmt::fmt ${arg_USES} PRIVATE ${arg_LINKS})
endfunction()

shardsim_folder(base)
set_source_files_properties(base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDSIM_VERSION="${PROJECT_VERSION}")
shardsim_folder(software USES base)
shardsim_folder(scenario USES software)
shardsim_folder(model USES scenario)
shardsim_folder(topology USES scenario LINKS Boost::headers)
shardsim_folder(program USES base)
shardsim_folder(job USES model program)
shardsim_folder(frameworks USES job)
shardsim_folder(cost USES topology program LINKS Eigen3::Eigen)
shardsim_folder(engine USES cost)
shardsim_folder(analysis USES engine frameworks)
shardsim_folder(input USES frameworks topology LINKS ICU::i18n ICU::uc yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
target_include_directories(shardsim_input SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
shardsim_folder(import USES input analysis LINKS Boost::headers pugixml::pugixml nlohmann_json::nlohmann_json ZLIB::ZLIB)
shardsim_folder(study USES import LINKS Boost::headers TBB::tbb Eigen3::Eigen)
shardsim_folder(report USES study LINKS yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json)
shardsim_folder(store USES report LINKS Boost::headers HDF5::HDF5 nlohmann_json::nlohmann_json)
shardsim_folder(api USES store)

# Presets are built in, so that the installed executable needs no checkout. The list of their names
# is a dependency too, so that removing one is noticed.
file(GLOB_RECURSE presets CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/models/*.yaml ${PROJECT_SOURCE_DIR}/topologies/*.yaml
  ${PROJECT_SOURCE_DIR}/tables/*.yaml ${PROJECT_SOURCE_DIR}/models/*.jsonl)
file(CONFIGURE OUTPUT presets.txt CONTENT "@presets@" @ONLY)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed_presets.cmake)
add_custom_command(OUTPUT presets.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=presets.cpp -P ${embed}
  DEPENDS ${presets} ${embed} ${CMAKE_CURRENT_BINARY_DIR}/presets.txt
  VERBATIM)
add_library(shardsim_presets STATIC presets.cpp)
target_link_libraries(shardsim_presets PRIVATE shardsim_base)
target_link_libraries(shardsim_input PRIVATE shardsim_presets)
