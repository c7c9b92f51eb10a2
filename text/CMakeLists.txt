pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)

troupe_library(text)
target_link_libraries(troupe_text PUBLIC troupe_core PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
