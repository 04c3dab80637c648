if(NOT SHARDSIM_FUZZ)
  # Never built: this gives clang-tidy its flags.
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL targets.cpp)
  target_link_libraries(fuzz PRIVATE shardsim_base)
  return()
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "SHARDSIM_FUZZ needs Clang: configure with -DCMAKE_CXX_COMPILER=clang++-19")
endif()

# The readers are compiled here, and not taken from their folders' libraries, so that the simulator
# behind them need not be. The linker drops the functions that would call it.
set(sim ${PROJECT_SOURCE_DIR}/sim)
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${sim}/input/*.cpp)
add_executable(fuzz targets.cpp ${readers}
  ${sim}/analysis/diagnosis.cpp ${sim}/output/journal.cpp ${sim}/output/scenario_text.cpp
  ${sim}/study/accuracy/case.cpp ${sim}/study/prices.cpp ${sim}/study/sweep.cpp)
shardsim_unity(fuzz)
target_compile_options(fuzz PRIVATE -ffunction-sections)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--gc-sections,-z,start-stop-gc)
target_link_libraries(fuzz PRIVATE shardsim_model shardsim_topology shardsim_presets Boost::headers
  yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json pugixml::pugixml)
