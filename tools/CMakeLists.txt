file(GLOB sources CONFIGURE_DEPENDS manual/*.cpp)
add_executable(gpuinfo-manual ${sources})
target_link_libraries(gpuinfo-manual PRIVATE gpuinfo_program)
target_compile_options(gpuinfo-manual PRIVATE -O0)

add_custom_target(manual COMMAND gpuinfo-manual "${PROJECT_SOURCE_DIR}" COMMENT "Writing man/, completions/ and the tables of checks")
