cmake_minimum_required(VERSION 3.16)
project(Creations LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

if(MSVC)
    add_compile_options(/W4)
else()
    add_compile_options(-Wall -Wextra)
endif()

add_subdirectory(common)

# The harness looks for a demo's executable under <build>/creations/demos/<demo>.
foreach(demo IN ITEMS shape_debug shadow_floor)
    add_subdirectory(demos/${demo} ${CMAKE_BINARY_DIR}/creations/demos/${demo})
endforeach()
