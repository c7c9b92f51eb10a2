pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

troupe_library(core)
target_link_libraries(troupe_core PUBLIC Boost::json fmt::fmt
                                  PRIVATE PkgConfig::utf8proc PkgConfig::xxhash)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                   TROUPE_VERSION="${PROJECT_VERSION}")
