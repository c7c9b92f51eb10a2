# How the packages differ. CPack reads this once for each of them.

if(CPACK_GENERATOR STREQUAL "DEB")
  list(REMOVE_ITEM CPACK_COMPONENTS_ALL bundled)
  set(CPACK_DEB_COMPONENT_INSTALL ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  if(NOT CPACK_PACKAGE_CONTACT) # The format needs a maintainer: whoever publishes the package.
    set(CPACK_PACKAGE_CONTACT unspecified)
  endif()

  find_program(shlibdeps dpkg-shlibdeps REQUIRED) # Without it CPack would list no library.
  set(CPACK_DEBIAN_MAIN_PACKAGE_NAME troupe)
  set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS ca-certificates)
  set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS libzmq5) # Loaded only for KV events.
  set(CPACK_DEBIAN_MAIN_DESCRIPTION
      "The troupe program, and the library, headers and CMake package for embedding its engine.")

  # CUDA comes from NVIDIA in many forms, so no package of it is named.
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "troupe (= ${CPACK_PACKAGE_VERSION})")
  set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA back end. It needs NVIDIA's driver and cuBLASLt.")
else()
  set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
endif()
