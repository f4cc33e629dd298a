cmake_minimum_required(VERSION 3.16)

file(STRINGS include/farside.h version_lines REGEX "^#define FAR_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . version)
project(Farside VERSION ${version} LANGUAGES C
  DESCRIPTION "One-sided communication: OpenSHMEM, MPI one-sided and farside.h")

# Inside another project, only the libraries and the tools are built, and its choices are left alone.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
if(is_top_level)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
    set(CMAKE_C_FLAGS_RELEASE "-O2" CACHE STRING "Flags of a release build" FORCE)
  endif()
  option(BUILD_TESTING "Build the tests" ON)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(FARSIDE_CCACHE ccache)
  if(FARSIDE_CCACHE AND NOT DEFINED CMAKE_C_COMPILER_LAUNCHER)
    set(CMAKE_C_COMPILER_LAUNCHER ${FARSIDE_CCACHE})
  endif()
else()
  # With no build type, the library would be unoptimised.
  add_compile_options($<$<CONFIG:>:-O2>)
endif()
option(FARSIDE_WERROR "Treat warnings as errors" OFF)
set(FARSIDE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS ON)
# Files share the names of their static functions.
set(CMAKE_UNITY_BUILD OFF)
# The build tree has the shape of an install, so the tools work in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

find_package(Threads REQUIRED)
if(FARSIDE_WERROR)
  add_compile_options(-Werror)
endif()
if(FARSIDE_SANITIZE MATCHES thread AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  # It warns at each fence that the sanitizer does not model fences.
  add_compile_options(-Wno-tsan)
endif()
if(FARSIDE_SANITIZE)
  add_compile_options(-fsanitize=${FARSIDE_SANITIZE} -fno-sanitize-recover=all -g1
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FARSIDE_SANITIZE})
endif()

# How the project's own source is compiled.
add_library(farside_source INTERFACE)
target_include_directories(farside_source INTERFACE include src)
target_compile_definitions(farside_source INTERFACE _GNU_SOURCE)
target_compile_options(farside_source INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
  -Wformat=2 -Wundef -Wvla -Wwrite-strings)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
  # It knows neither the pragma that unrolls nor the attribute no_sanitize, which are only hints.
  target_compile_options(farside_source INTERFACE -Wno-unknown-pragmas -Wno-attributes
    -Wno-sign-conversion)
endif()
target_link_libraries(farside_source INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Only on x86 does the linker make such calls direct again where they stay inside a library.
set(no_plt $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-fno-plt>)

add_subdirectory(src)
add_subdirectory(src/mpi)
add_subdirectory(tools)
include(cmake/Install.cmake)
include(cmake/Nvshmem.cmake)

if(is_top_level)
  include(cmake/Manual.cmake)
  include(cmake/Packages.cmake)
  add_subdirectory(src/python)
  add_subdirectory(examples)
  add_subdirectory(bench)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()
