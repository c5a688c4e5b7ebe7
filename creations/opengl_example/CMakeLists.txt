cmake_minimum_required(VERSION 3.16)
project(StillLife LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GLES REQUIRED IMPORTED_TARGET egl glesv2)

add_executable(still_life
    src/context.cpp src/frame_save.cpp src/main.cpp src/renderer.cpp src/scene.cpp)
target_compile_options(still_life PRIVATE -Wall -Wextra)
target_link_libraries(still_life PRIVATE OpenSSL::Crypto PkgConfig::GLES)

find_program(RENDER_VERIFY render-verify)
set(checkout_script "${PROJECT_SOURCE_DIR}/../../scripts/render-verify.py")
if(RENDER_VERIFY)
    set(harness "${RENDER_VERIFY}")
elseif(EXISTS "${checkout_script}")
    find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
    set(harness "${Python3_EXECUTABLE}" "${checkout_script}")
else()
    set(harness render-verify) # The program still builds; the test fails until this is on PATH.
endif()

enable_testing()
add_test(NAME render
    COMMAND ${harness} --manifest references/manifest.json --build-dir "${CMAKE_BINARY_DIR}"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
