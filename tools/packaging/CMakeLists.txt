# What `cmake --install` installs and CPack packs. The layout is the same under every prefix, and
# every path in it is relative, so an installed tree can be moved.
include(CMakePackageConfigHelpers)

set(private_folder lib/troupe)
set(cmake_folder lib/cmake/Troupe)
set(data_folder share/troupe)
set(doc_folder share/doc/troupe)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)

# Linked with its final search path: the room that CMake would otherwise leave for one is a row of
# empty entries, each of which means the working folder.
set_target_properties(
  troupe
  PROPERTIES INSTALL_RPATH $ORIGIN/../${private_folder}
             INSTALL_RPATH_USE_LINK_PATH ON
             BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS troupe DESTINATION bin)

if(TARGET troupe_cuda)
  set_target_properties(troupe_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS troupe_cuda DESTINATION ${private_folder} COMPONENT cuda)
endif()
if(TROUPE_FLASHINFER_FOLDER) # The back end then holds code of FlashInfer.
  file(GLOB notices ${TROUPE_FLASHINFER_FOLDER}/*.dist-info/licenses/*)
  install(FILES ${notices} DESTINATION ${doc_folder}/flashinfer COMPONENT cuda)
endif()

# The library for embedding is the objects of the folders under Engine, in one archive.
add_library(troupe_engine STATIC)
foreach(folder IN ITEMS core text model metrics cpu gpu actors)
  target_sources(troupe_engine PRIVATE $<TARGET_OBJECTS:troupe_${folder}>)
  add_dependencies(troupe_engine troupe_${folder})
endforeach()
set_target_properties(troupe_engine PROPERTIES OUTPUT_NAME troupe EXPORT_NAME Engine
                                               LINKER_LANGUAGE CXX)
target_compile_features(troupe_engine INTERFACE cxx_std_20)

# actors/engine.hpp and all that it includes. None may include another library's header.
set(public_headers
    actors/callbacks.hpp
    actors/engine.hpp
    actors/engine_options.hpp
    core/adapter.hpp
    core/chat.hpp
    core/error.hpp
    core/finish_reason.hpp
    core/ids.hpp
    core/logprobs.hpp
    core/output.hpp
    core/pooling.hpp
    core/request.hpp
    core/request_limits.hpp
    core/step_work.hpp
    core/time.hpp
    core/version.hpp
    metrics/account.hpp
    metrics/record.hpp
    metrics/snapshot.hpp
    metrics/stat_logger.hpp
    metrics/timeline.hpp
    text/tokenizer.hpp)

# What is installed is copies that name each other as <troupe/...>, so that a program's own
# core/error.hpp cannot take the place of ours.
set(include_folder ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(header IN LISTS public_headers)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REGEX REPLACE "#include \"([^\"]+)\"" "#include <troupe/\\1>" text "${text}")
  file(CONFIGURE OUTPUT ${include_folder}/troupe/${header} CONTENT "@text@" @ONLY)
  target_sources(troupe_engine INTERFACE FILE_SET HEADERS BASE_DIRS ${include_folder} FILES
                                         ${include_folder}/troupe/${header})
endforeach()
if(TARGET embed_example)
  target_include_directories(embed_example PRIVATE ${include_folder})
endif()
install(TARGETS troupe_engine EXPORT TroupeTargets ARCHIVE DESTINATION lib
        FILE_SET HEADERS DESTINATION include)
install(EXPORT TroupeTargets NAMESPACE Troupe:: DESTINATION ${cmake_folder})

set(library_list ${CMAKE_CURRENT_BINARY_DIR}/TroupeLibraries.cmake)
add_custom_command(
  OUTPUT ${library_list}
  COMMAND ${CMAKE_COMMAND} -DOBJDUMP=${CMAKE_OBJDUMP} -DPROGRAM=$<TARGET_FILE:troupe>
          -DOUTPUT=${library_list} -P ${CMAKE_CURRENT_SOURCE_DIR}/list_libraries.cmake
  DEPENDS troupe list_libraries.cmake
  COMMENT "Listing the shared libraries"
  VERBATIM)
# All that is installed, for a build that leaves out the tests.
add_custom_target(troupe_installables ALL DEPENDS ${library_list} troupe_engine
                                                  $<TARGET_NAME_IF_EXISTS:troupe_cuda>)

configure_package_config_file(TroupeConfig.cmake.in TroupeConfig.cmake
                              INSTALL_DESTINATION ${cmake_folder} PATH_VARS private_folder)
write_basic_package_version_file(TroupeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/TroupeConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/TroupeConfigVersion.cmake ${library_list}
        DESTINATION ${cmake_folder})

install(DIRECTORY embed_example DESTINATION ${data_folder})
install(FILES kubernetes.yaml troupe.service DESTINATION ${data_folder})
install(FILES ../monitoring/alerts.yml ../monitoring/grafana_dashboard.json
              ../monitoring/prometheus.yml DESTINATION ${data_folder}/monitoring)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md
        DESTINATION ${doc_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${doc_folder})

configure_file(bundle_libraries.cmake.in bundle_libraries.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/bundle_libraries.cmake COMPONENT bundled EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server with the OpenAI API")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME troupe-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/formats.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
