add_executable(IRShapeDebug main.cpp)
target_link_libraries(IRShapeDebug PRIVATE DemoCommon)
