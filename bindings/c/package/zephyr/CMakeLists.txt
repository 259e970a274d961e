if(CONFIG_PELLET)
    include("${CMAKE_CURRENT_LIST_DIR}/../lib/cmake/Pellet/PelletConfig.cmake")
    if(NOT TARGET Pellet::${CONFIG_PELLET_LIBRARY})
        message(FATAL_ERROR "This Pellet package has no ${CONFIG_PELLET_LIBRARY} library; "
            "build it with `cargo xtask c ${CONFIG_PELLET_LIBRARY}`")
    endif()
    # An imported target is not visible from the folder that links the image.
    get_target_property(pellet_library Pellet::${CONFIG_PELLET_LIBRARY} IMPORTED_LOCATION)
    zephyr_include_directories(../include)
    zephyr_link_libraries("${pellet_library}" -Wl,-z,noexecstack)
endif()
