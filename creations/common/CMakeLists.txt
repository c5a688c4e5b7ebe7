add_library(DemoCommon STATIC
    auto_screenshot.cpp
    command_line.cpp
    deflate.cpp
    frame.cpp
    frame_save.cpp
    png_encoder.cpp
    rasteriser.cpp
    sha256.cpp
    voxel_scene.cpp
)
target_include_directories(DemoCommon PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
