file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(shardsim ${cli_sources})
shardsim_unity(shardsim)
target_link_libraries(shardsim PRIVATE shardsim_api CLI11::CLI11)
set_target_properties(shardsim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS shardsim)
add_subdirectory(python)

# Remakes topologies/constants; docs/accuracy.md gives the commands.
if(SHARDSIM_TESTS)
  file(GLOB fit_sources CONFIGURE_DEPENDS fit/*.cpp)
  add_executable(fit_constants ${fit_sources})
  shardsim_unity(fit_constants)
  target_link_libraries(fit_constants PRIVATE shardsim_api)
  set_target_properties(fit_constants PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# The figures of docs/performance.md.
if(SHARDSIM_TESTS)
  find_package(benchmark REQUIRED)
  file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/*.cpp)
  add_executable(benchmarks ${benchmark_sources})
  shardsim_unity(benchmarks)
  target_link_libraries(benchmarks PRIVATE shardsim_api benchmark::benchmark)
  target_compile_definitions(benchmarks PRIVATE
    SHARDSIM_ROOT="${PROJECT_SOURCE_DIR}")
  set_target_properties(benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
