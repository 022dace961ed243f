# Builds the two libraries with Cargo, and installs them with the header and the files that find them.
cmake_minimum_required(VERSION 3.19)

find_program(CARGO cargo REQUIRED)
find_program(RUSTC rustc REQUIRED)
set(CARGO_PROFILE release CACHE STRING "Cargo's profile: release, dist or dev")
set(CARGO_TARGET "" CACHE STRING "The Rust target to build for, unless it is this machine")
set(CARGO_OPTIONS "" CACHE STRING "A list of further options for Cargo")

execute_process(
    COMMAND "${CARGO}" metadata --no-deps --format-version 1
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    OUTPUT_VARIABLE metadata
    COMMAND_ERROR_IS_FATAL ANY)
string(JSON version GET "${metadata}" packages 0 version)
string(JSON built GET "${metadata}" target_directory)
string(REGEX MATCH "^[0-9.]+" version "${version}")

project(tensor_rewrite VERSION ${version} LANGUAGES C)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(NOT UNIX)
    message(FATAL_ERROR "This installs only on Unix. `cargo build -p tensor-rewrite-c --release` builds the libraries.")
endif()

if(CARGO_TARGET)
    set(target_option --target ${CARGO_TARGET})
    string(APPEND built "/${CARGO_TARGET}")
endif()
string(REGEX REPLACE "^dev$" "debug" profile_folder "${CARGO_PROFILE}")
string(APPEND built "/${profile_folder}")

# Before 1.0, a minor version may break the interface.
if(PROJECT_VERSION_MAJOR EQUAL 0)
    set(abi 0.${PROJECT_VERSION_MINOR})
    set(compatibility SameMinorVersion)
else()
    set(abi ${PROJECT_VERSION_MAJOR})
    set(compatibility SameMajorVersion)
endif()

if(APPLE)
    set(soname libtensor_rewrite.${abi}.dylib)
    set(recorded_name @rpath/${soname})
    set(soname_option -Wl,-install_name,${recorded_name})
else()
    set(soname libtensor_rewrite.so.${abi})
    set(recorded_name ${soname})
    set(soname_option -Wl,-soname,${recorded_name})
endif()

add_custom_target(libraries ALL
    COMMAND "${CARGO}" rustc --locked --package tensor-rewrite-c --profile ${CARGO_PROFILE}
        ${target_option} ${CARGO_OPTIONS} -- -C link-arg=${soname_option}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)

# The static library needs what Rust's standard library does, which an empty crate shows.
file(WRITE "${PROJECT_BINARY_DIR}/empty.rs" "")
execute_process(
    COMMAND "${RUSTC}" empty.rs --crate-type staticlib ${target_option} --print native-static-libs=libraries.txt
    WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
    COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE "${PROJECT_BINARY_DIR}/libempty.a")
file(READ "${PROJECT_BINARY_DIR}/libraries.txt" system_libraries)
separate_arguments(system_libraries UNIX_COMMAND "${system_libraries}")
# The compiler adds these itself, and with -static there is no libgcc_s.
list(REMOVE_ITEM system_libraries -lc -lgcc_s)
list(JOIN system_libraries " " system_flags)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensor_rewrite)
configure_package_config_file(
    packaging/tensor_rewrite-config.cmake.in tensor_rewrite-config.cmake
    INSTALL_DESTINATION ${package_folder}
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(tensor_rewrite-config-version.cmake COMPATIBILITY ${compatibility})

# Paths start from the file's own folder, so the prefix can move.
file(RELATIVE_PATH to_headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(link_flags "-L\${libdir} -ltensor_rewrite")
configure_file(packaging/tensor_rewrite.pc.in tensor_rewrite.pc @ONLY)
# A linker that finds both libraries takes the shared one, whatever `pkg-config --static` says.
set(link_flags "\${libdir}/libtensor_rewrite.a ${system_flags}")
configure_file(packaging/tensor_rewrite.pc.in tensor_rewrite-static.pc @ONLY)

set(link libtensor_rewrite${CMAKE_SHARED_LIBRARY_SUFFIX})
file(CREATE_LINK ${soname} "${PROJECT_BINARY_DIR}/${link}" SYMBOLIC)

install(FILES include/tensor_rewrite.h TYPE INCLUDE)
install(FILES "${built}/libtensor_rewrite_c.a" TYPE LIB RENAME libtensor_rewrite.a)
install(PROGRAMS "${built}/libtensor_rewrite_c${CMAKE_SHARED_LIBRARY_SUFFIX}" TYPE LIB RENAME ${soname})
install(FILES "${PROJECT_BINARY_DIR}/${link}" TYPE LIB)
install(FILES "${PROJECT_BINARY_DIR}/tensor_rewrite-config.cmake"
              "${PROJECT_BINARY_DIR}/tensor_rewrite-config-version.cmake"
    DESTINATION ${package_folder})
install(FILES "${PROJECT_BINARY_DIR}/tensor_rewrite.pc" "${PROJECT_BINARY_DIR}/tensor_rewrite-static.pc"
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
