# A project that embeds Troupe.
cmake_minimum_required(VERSION 3.23)
project(embed_example LANGUAGES CXX)

find_package(Troupe 0.1 REQUIRED)

add_executable(embed_example embed_example.cpp)
target_link_libraries(embed_example PRIVATE Troupe::Engine)
