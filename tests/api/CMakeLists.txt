troupe_test(api LIBRARIES troupe_api troupe_rig)
