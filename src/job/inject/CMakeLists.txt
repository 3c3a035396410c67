# The tracer is loaded into users' programs. So in every build it is optimised, has no sanitizer, throws nothing, and
# needs no library but glibc.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpuinfo-tracer MODULE ${sources})
set_target_properties(gpuinfo-tracer PROPERTIES CXX_VISIBILITY_PRESET hidden LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_include_directories(gpuinfo-tracer PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(gpuinfo-tracer SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(gpuinfo-tracer PRIVATE -O2 -fno-sanitize=all -fno-exceptions -fno-rtti -ftls-model=initial-exec)
target_link_libraries(gpuinfo-tracer PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gpuinfo-tracer PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc -s ${GPUINFO_WITHOUT_RPATH}
                    "LINKER:--gc-sections,--as-needed,-z,now,-z,defs,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
