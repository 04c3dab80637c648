# The Python package. `plot`, `report` and `trace` need only its sources; the rest needs the extension.

# build/python is importable as it stands, and follows edits to the sources.
set(package ${PROJECT_BINARY_DIR}/python/shardsim)
file(MAKE_DIRECTORY ${package}/bin)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shardsim
  shardsim/*.py shardsim/*.pyi shardsim/py.typed)
foreach(entry IN LISTS entries ITEMS pictures tracing)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shardsim/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/shardsim ${package}/bin/shardsim SYMBOLIC)
if(NOT SKBUILD)
  install(DIRECTORY shardsim DESTINATION share/shardsim/python PATTERN __pycache__ EXCLUDE)
endif()

if(NOT SHARDSIM_PYTHON)
  return()
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS bindings.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(_core PRIVATE shardsim_api)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
if(SKBUILD)
  install(TARGETS _core DESTINATION shardsim COMPONENT wheel)
  install(TARGETS shardsim DESTINATION shardsim/bin COMPONENT wheel)
endif()
