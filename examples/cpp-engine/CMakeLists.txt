cmake_minimum_required(VERSION 3.16)
project(engine LANGUAGES CXX)

find_package(tensor_rewrite 0.1 REQUIRED)
set(LINKAGE shared CACHE STRING "Which library to link: shared or static")

add_executable(engine main.cpp engine.cpp backend.cpp)
target_compile_features(engine PRIVATE cxx_std_11)
target_compile_definitions(engine PRIVATE RULE_FILE="${CMAKE_CURRENT_SOURCE_DIR}/tiny.rules")
target_link_libraries(engine PRIVATE tensor_rewrite::${LINKAGE})
