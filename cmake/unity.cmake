# Most of a file's compile and clang-tidy time goes to the standard library's headers, so the sources
# of one directory are compiled as one file. Names that are private to a file must therefore differ
# within its directory. Turn SHARDSIM_UNITY off to rebuild less after an edit.
function(shardsim_unity target)
  if(NOT SHARDSIM_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
