cmake_minimum_required(VERSION 3.16)
project(ktau_example CXX)
find_package(ktau REQUIRED)

add_executable(stages stages.cpp)
target_link_libraries(stages ktau::ktau)

add_executable(stages_static stages.cpp)
target_link_libraries(stages_static ktau::static)

add_executable(stages_disabled stages.cpp)
target_link_libraries(stages_disabled ktau::disabled)
