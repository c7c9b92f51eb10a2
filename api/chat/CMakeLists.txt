target_sources(troupe_api PRIVATE ../constraint_parsing.cpp)
