# Compiles each .cu file to a fatbin, and embeds that as the array gpuinfo_<name>_image.
# These are custom commands because CMake 3.25 cannot compile CUDA as C++20, and nothing is to link cudart.
file(REAL_PATH "${CUDAToolkit_NVCC_EXECUTABLE}" GPUINFO_NVCC)  # through a link, as conda has one, it finds no headers
cmake_path(GET GPUINFO_NVCC PARENT_PATH nvcc_folder)
find_program(GPUINFO_BIN2C bin2c HINTS "${nvcc_folder}" REQUIRED)

function(gpuinfo_embed_kernels target)
  set(nvcc_options -std=c++20 -fatbin -arch=${GPUINFO_CUDA_ARCH} -Wno-deprecated-gpu-targets)
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    list(APPEND nvcc_options -Werror=all-warnings)
  endif()

  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
    set(image "${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp")
    add_custom_command(
      OUTPUT "${image}"
      COMMAND "${GPUINFO_NVCC}" ${nvcc_options} "-I${PROJECT_SOURCE_DIR}/src"
              -MD -MT "${image}" -MF "${fatbin}.d" -o "${fatbin}" "${source}"
      COMMAND "${GPUINFO_BIN2C}" --const --type longlong --name gpuinfo_${name}_image "${fatbin}" > "${image}"
      DEPENDS "${source}"
      DEPFILE "${fatbin}.d"
      COMMENT "Compiling kernels ${name}.cu"
      VERBATIM)
    target_sources(${target} PRIVATE "${image}")
  endforeach()

  # The declarations give the generated arrays external linkage.
  target_compile_options(${target} PRIVATE -include "${PROJECT_SOURCE_DIR}/src/kernels/images.hpp")
endfunction()
