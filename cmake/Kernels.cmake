# Compiles each .cu file to a fatbin, and embeds that as the array gpuinfo_<name>_image.
# These are custom commands because CMake 3.25 cannot compile CUDA as C++20, and nothing is to link cudart.
set(GPUINFO_CUDA_ARCH "all-major" CACHE STRING "The GPU architectures to embed, as for nvcc -arch")
file(REAL_PATH "${CUDAToolkit_NVCC_EXECUTABLE}" GPUINFO_NVCC)  # through a link, as conda has one, it finds no headers
cmake_path(GET GPUINFO_NVCC PARENT_PATH nvcc_folder)
find_program(GPUINFO_BIN2C bin2c HINTS "${nvcc_folder}" REQUIRED)

# nvcc's own all-major serves no Jetson: a cubin runs on later minor versions only on discrete GPUs, and its only PTX
# is for the newest architecture. So this adds Tegra's cubins, and PTX for the oldest architecture, which any GPU runs.
# It adds Ada's too, whose FP8 instructions Ampere's cubin lacks.
function(gpuinfo_architecture_options result)
  if(NOT GPUINFO_CUDA_ARCH STREQUAL "all-major")
    set(${result} -arch=${GPUINFO_CUDA_ARCH} PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND "${GPUINFO_NVCC}" --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(SORT known COMPARE NATURAL)
  list(GET known 0 oldest)
  list(FILTER known INCLUDE REGEX "0$|^(${oldest}|53|62|72|87|89|101)$")
  set(options -gencode=arch=compute_${oldest},code=compute_${oldest})
  foreach(number IN LISTS known)
    # Making PTX takes most of nvcc's time, and these architectures' PTX would differ only in its .target line.
    set(ptx ${number})
    if(number EQUAL 87)
      set(ptx 80)
    elseif(number GREATER 100)
      set(ptx 100)
    endif()
    list(APPEND options -gencode=arch=compute_${ptx},code=sm_${number})
  endforeach()
  set(${result} ${options} -gencode=arch=compute_${ptx},code=compute_${ptx} PARENT_SCOPE)
endfunction()

function(gpuinfo_embed_kernels target)
  gpuinfo_architecture_options(architectures)
  set(nvcc_options -std=c++20 -fatbin -Wno-deprecated-gpu-targets)
  if(CMAKE_COMPILE_WARNING_AS_ERROR)
    list(APPEND nvcc_options -Werror=all-warnings)
  endif()

  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    set(targets ${architectures})
    if(name MATCHES "_hopper$")
      set(targets -gencode=arch=compute_90a,code=sm_90a)
    endif()
    set(fatbin "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
    set(image "${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp")
    add_custom_command(
      OUTPUT "${image}"
      COMMAND "${GPUINFO_NVCC}" ${nvcc_options} ${targets} "-I${PROJECT_SOURCE_DIR}/src"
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
