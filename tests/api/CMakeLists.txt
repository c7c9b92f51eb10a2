troupe_test(api LIBRARIES troupe_api troupe_rig)
if(TROUPE_SANITIZERS MATCHES thread)
  target_link_libraries(api_test PRIVATE troupe_caf_ordering)
endif()
