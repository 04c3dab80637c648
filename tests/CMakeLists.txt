find_package(Catch2 REQUIRED)
# Optimising Catch2's macros takes longer than running them.
add_compile_options($<$<CONFIG:Release>:-Og>)

add_library(test_main STATIC support/main.cpp support/paths.cpp)
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_main PUBLIC Catch2::Catch2 fmt::fmt)
set_source_files_properties(support/paths.cpp PROPERTIES
  COMPILE_DEFINITIONS SHARDSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(SHARDSIM_UNITY) # Optimising Catch2's macros fully takes longer than running them.
  target_compile_options(test_main PUBLIC $<$<CONFIG:Release>:-O1>)
endif()
if(Catch2_VERSION VERSION_LESS 3)
  target_compile_definitions(test_main PUBLIC SHARDSIM_CATCH2_V2)
endif()

# tests/NAME/*.cpp become the executable test_NAME, linked with the folders that follow.
function(shardsim_tests name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(TRANSFORM ARGN PREPEND shardsim_ OUTPUT_VARIABLE libraries)
  add_executable(test_${name} ${sources})
  shardsim_unity(test_${name})
  target_link_libraries(test_${name} PRIVATE test_main ${libraries})
  add_test(NAME ${name} COMMAND test_${name} ~[shared])
endfunction()

shardsim_tests(base base)
shardsim_tests(scenario study)
shardsim_tests(model study)
shardsim_tests(architectures study)
shardsim_tests(topology study)
shardsim_tests(program program)
shardsim_tests(frameworks study)
shardsim_tests(cost study)
shardsim_tests(engine engine)
shardsim_tests(analysis study)
shardsim_tests(study study)
shardsim_tests(input study)
shardsim_tests(store store)

# Tests with the tag [shared] read ../shared. They run apart, so that they can show as skipped.
foreach(name architectures engine)
  add_test(NAME ${name}-shared COMMAND test_${name} [shared])
  if(NOT EXISTS ${PROJECT_SOURCE_DIR}/../shared)
    set_tests_properties(${name}-shared PROPERTIES SKIP_REGULAR_EXPRESSION "../shared is absent")
  endif()
endforeach()

# End-to-end tests of the executable. tools/test provides a Python that has pytest.
find_package(Python COMPONENTS Interpreter)
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pytest, h5py, jsonschema, yaml"
  RESULT_VARIABLE lacks_modules OUTPUT_QUIET ERROR_QUIET)
foreach(suite cli goldens)
  add_test(NAME ${suite}
    COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
  set_tests_properties(${suite} PROPERTIES ENVIRONMENT SHARDSIM=${PROJECT_BINARY_DIR}/shardsim)
  if(lacks_modules)
    message(STATUS "Skipping tests/${suite}, which needs Python with pytest, h5py, jsonschema and PyYAML")
    set_tests_properties(${suite} PROPERTIES DISABLED ON)
  endif()
endforeach()

if(SHARDSIM_PYTHON)
  add_test(NAME python
    COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
