# docs/c.md gives the commands. `pellet compile --emit c` writes model.c into the build folder.
cmake_minimum_required(VERSION 3.16)
project(example C)
find_package(Pellet 0.1 REQUIRED)

add_executable(example main.c "${CMAKE_BINARY_DIR}/model.c")
target_include_directories(example PRIVATE "${CMAKE_BINARY_DIR}")
target_compile_options(example PRIVATE -Os -Wall -Wextra -Wpedantic -Werror)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_libraries(example PRIVATE Pellet::pellet)
else()
    target_link_libraries(example PRIVATE Pellet::cortex-m4-hard)
    target_sources(example PRIVATE start.c)
    target_link_options(example PRIVATE "LINKER:--section-start=.vectors=0,--undefined=vectors")
endif()
