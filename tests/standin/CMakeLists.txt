# The stand-in is optimised and unsanitised in every build, since it is not under test.
# The exception is ThreadSanitizer, which has to see the stand-in's lock.
if(NOT GPUINFO_SANITIZERS STREQUAL "thread")
  add_compile_options(-fno-sanitize=all)
endif()
add_compile_options(-Og -g0)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

add_library(standin_scenario OBJECT scenario.cpp)
target_include_directories(standin_scenario PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(standin_scenario PUBLIC fmt::fmt-header-only PRIVATE nlohmann_json::nlohmann_json)

file(GLOB driver_sources CONFIGURE_DEPENDS libraries/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS libraries/*_kernels.cpp)
list(REMOVE_ITEM driver_sources ${kernel_sources})
add_library(standin_driver OBJECT ${driver_sources})
add_library(standin_kernels OBJECT ${kernel_sources})
target_compile_options(standin_kernels PRIVATE -O2)  # their loops replace a GPU
foreach(part standin_driver standin_kernels)
  target_link_libraries(${part} PRIVATE gpuinfo_headers standin_scenario)
endforeach()

# One library stands in for both of NVIDIA's, under their names.
add_library(standin SHARED)
set_target_properties(standin PROPERTIES NO_SONAME ON)
add_library(standin_minimal MODULE)
foreach(library standin standin_minimal)
  target_link_libraries(${library} PRIVATE standin_kernels standin_driver standin_scenario)
  if(NOT GPUINFO_SANITIZERS)
    # Loading libstdc++ in every worker would take a seventh of a short command's time.
    target_link_options(${library} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  endif()
endforeach()
target_link_options(standin PRIVATE "LINKER:-Bsymbolic,-soname,libcuda.so.1")
target_link_options(standin_minimal PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libraries/minimal.map")

add_library(standin_machine STATIC machine.cpp)
target_link_libraries(standin_machine PUBLIC standin_scenario)
target_compile_definitions(standin_machine PRIVATE
  STANDIN_LIBRARY="$<TARGET_FILE:standin>"
  STANDIN_MINIMAL_LIBRARY="$<TARGET_FILE:standin_minimal>"
  STANDIN_NVRTC_FOLDER="${CUDAToolkit_LIBRARY_DIR}"
  STANDIN_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/scenarios")
add_dependencies(standin_machine standin standin_minimal)

add_executable(gpuinfo-simulate simulate.cpp)
target_link_libraries(gpuinfo-simulate PRIVATE standin_machine)
set_target_properties(gpuinfo-simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
