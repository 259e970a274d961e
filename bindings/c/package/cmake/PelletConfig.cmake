# find_package(Pellet) gives a target for each library in this package, such as
# Pellet::cortex-m4-hard. On Linux, Pellet::pellet is the shared library for the processor.

get_filename_component(_pellet_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _pellet_files "${_pellet_prefix}/lib/*/libpellet.a" "${_pellet_prefix}/lib/*/libpellet.so")

foreach(_pellet_file IN LISTS _pellet_files)
    get_filename_component(_pellet_name "${_pellet_file}" DIRECTORY)
    get_filename_component(_pellet_name "${_pellet_name}" NAME)
    if(TARGET Pellet::${_pellet_name})
        continue()
    elseif(_pellet_file MATCHES "\\.a$")
        add_library(Pellet::${_pellet_name} STATIC IMPORTED)
        # The first drops the kernels that no blob names. The second quiets a warning of GNU ld.
        target_link_options(Pellet::${_pellet_name} INTERFACE "LINKER:--gc-sections,-z,noexecstack")
    elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
        add_library(Pellet::${_pellet_name} SHARED IMPORTED)
        set_property(TARGET Pellet::${_pellet_name} PROPERTY IMPORTED_SONAME libpellet.so)
    else()
        continue()
    endif()
    set_target_properties(Pellet::${_pellet_name} PROPERTIES
        IMPORTED_LOCATION "${_pellet_file}"
        INTERFACE_INCLUDE_DIRECTORIES "${_pellet_prefix}/include")
endforeach()

string(REGEX REPLACE "^armv[78]l$" "armv7" _pellet_name "${CMAKE_SYSTEM_PROCESSOR}")
if(TARGET Pellet::linux-${_pellet_name} AND NOT TARGET Pellet::pellet)
    add_library(Pellet::pellet INTERFACE IMPORTED)
    target_link_libraries(Pellet::pellet INTERFACE Pellet::linux-${_pellet_name})
endif()
