# libFuzzer targets. Each lists the sources that it needs, so that none waits for the whole project.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "SHARDSIM_FUZZ needs Clang: configure with -DCMAKE_CXX_COMPILER=clang++-19")
endif()

function(shardsim_fuzz_part name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/sim/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(fuzz_part_${name} STATIC ${sources})
  target_include_directories(fuzz_part_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_part_${name} PUBLIC fmt::fmt
    PRIVATE yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json pugixml::pugixml)
endfunction()

function(shardsim_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} fuzz_part_documents shardsim_base)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

shardsim_fuzz_part(documents input/file.cpp input/yaml.cpp input/json.cpp input/document_builder.cpp)
shardsim_fuzz_part(library input/library.cpp input/hub_cache.cpp)
target_link_libraries(fuzz_part_library PUBLIC shardsim_presets)
shardsim_fuzz_part(show output/scenario_text.cpp)
shardsim_fuzz_part(import input/import/*.cpp)

shardsim_fuzzer(document)
shardsim_fuzzer(scenario fuzz_part_show fuzz_part_library shardsim_scenario)
shardsim_fuzzer(configuration fuzz_part_import fuzz_part_library shardsim_scenario)
shardsim_fuzzer(launch fuzz_part_import fuzz_part_library shardsim_scenario)
