find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)

# The scripts share one scope, so each comes after those that it needs as it starts.
set(dashboard_styles theme.css layout.css charts.css requests.css)
set(dashboard_scripts
    dom.js format.js client.js words.js address.js present.js periods.js diagnosis.js incident.js
    plot.js chart_table.js charts.js summary.js breakdown.js waterfall.js request_view.js
    request_list.js main.js)
set(dashboard_files embed.cmake page.html ${dashboard_styles} ${dashboard_scripts})
list(TRANSFORM dashboard_files PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/dashboard/)
set(dashboard_page ${CMAKE_CURRENT_BINARY_DIR}/dashboard_page.cpp)
add_custom_command(
  OUTPUT ${dashboard_page}
  COMMAND ${CMAKE_COMMAND} "-DSTYLES=${dashboard_styles}" "-DSCRIPTS=${dashboard_scripts}"
          -DOUTPUT=${dashboard_page} -P ${CMAKE_CURRENT_SOURCE_DIR}/dashboard/embed.cmake
  DEPENDS ${dashboard_files}
  COMMENT "Joining the dashboard into one page"
  VERBATIM)

troupe_library(api)
target_sources(troupe_api PRIVATE ${dashboard_page})
target_link_libraries(
  troupe_api
  PUBLIC troupe_actors
  PRIVATE OpenSSL::SSL spdlog::spdlog Threads::Threads)
