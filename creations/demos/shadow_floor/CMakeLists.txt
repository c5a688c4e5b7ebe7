add_executable(IRShadowFloor main.cpp)
target_link_libraries(IRShadowFloor PRIVATE DemoCommon)
