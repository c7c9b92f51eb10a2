# Finds a folder's sources, and compiles those of each sub-folder as one file: a bundle. Most of a
# small file's time goes on the libraries' headers, which a bundle reads once.

# troupe_sources(VARIABLE PATTERN...) lists the files that match, in sub-folders too.
function(troupe_sources variable)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# troupe_library(NAME) makes the static library troupe_NAME of every source under this folder.
function(troupe_library name)
  troupe_sources(sources *.cpp)
  add_library(troupe_${name} STATIC ${sources})
  troupe_bundle(troupe_${name})
endfunction()

# troupe_bundle(TARGET [WHOLE]) makes a bundle for each folder of the sources that TARGET has now,
# or with WHOLE one for all. CMake leaves out a file that has options of its own.
function(troupe_bundle target)
  if(NOT TROUPE_BUNDLES)
    return()
  endif()
  set_target_properties(
    ${target}
    PROPERTIES UNITY_BUILD ON
               UNITY_BUILD_MODE GROUP
               UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if("WHOLE" IN_LIST ARGN)
      set(group all)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
