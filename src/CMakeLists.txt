# A layer is a folder and a target. It links only the layers that it may include.
function(gpuinfo_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(cli/main|job/inject/.*|core/(${base_names}))\\.cpp$")
  add_library(gpuinfo_${name} STATIC ${sources})
  target_link_libraries(gpuinfo_${name} PUBLIC ${ARGN})
  gpuinfo_precompile(gpuinfo_${name})
endfunction()

# The part of core that the library needs. The rest deals with files, signals and checks.
set(base_names "error|text|units")
add_library(gpuinfo_base STATIC core/error.cpp core/text.cpp core/units.cpp)
target_link_libraries(gpuinfo_base PUBLIC fmt::fmt-header-only Threads::Threads)
target_include_directories(gpuinfo_base PUBLIC "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}")
gpuinfo_precompile(gpuinfo_base)

gpuinfo_layer(driver gpuinfo_base ${CMAKE_DL_LIBS})
target_include_directories(gpuinfo_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

gpuinfo_layer(gpu gpuinfo_driver)

# The public library is those three in one archive. Its users get neither src/, nor fmt, nor CUDA's headers.
add_library(gpuinfo_library STATIC $<TARGET_OBJECTS:gpuinfo_base> $<TARGET_OBJECTS:gpuinfo_driver> $<TARGET_OBJECTS:gpuinfo_gpu>)
add_library(gpuinfo::gpuinfo ALIAS gpuinfo_library)
set_target_properties(gpuinfo_library PROPERTIES OUTPUT_NAME gpuinfo EXPORT_NAME gpuinfo)
target_include_directories(gpuinfo_library INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(gpuinfo_library INTERFACE cxx_std_20)
target_link_libraries(gpuinfo_library PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(NOT GPUINFO_BUILD_PROGRAM)
  return()
endif()

gpuinfo_layer(core gpuinfo_base)
target_link_libraries(gpuinfo_core PRIVATE ZLIB::ZLIB)

gpuinfo_layer(process gpuinfo_core)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
add_library(gpuinfo_kernels STATIC)
gpuinfo_embed_kernels(gpuinfo_kernels ${kernel_sources})

gpuinfo_layer(node gpuinfo_gpu gpuinfo_process)
gpuinfo_layer(health gpuinfo_node)
gpuinfo_layer(load gpuinfo_health gpuinfo_kernels)

gpuinfo_layer(compare gpuinfo_core)
target_link_libraries(gpuinfo_compare PRIVATE nlohmann_json::nlohmann_json)

protobuf_generate_cpp(message_sources message_headers job/formats/pprof.proto job/formats/run_recording.proto)
add_library(gpuinfo_messages STATIC ${message_sources} ${message_headers})
target_include_directories(gpuinfo_messages SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(gpuinfo_messages PUBLIC protobuf::libprotobuf-lite)
target_compile_options(gpuinfo_messages PRIVATE -w)
set_target_properties(gpuinfo_messages PROPERTIES UNITY_BUILD OFF)

add_subdirectory(job/inject)
gpuinfo_layer(job gpuinfo_node)
target_link_libraries(gpuinfo_job PRIVATE gpuinfo_messages)
target_link_libraries(gpuinfo_job PRIVATE "${GPUINFO_LIBDW}" "${GPUINFO_LIBELF}" ZLIB::ZLIB)
target_include_directories(gpuinfo_job SYSTEM PRIVATE "${GPUINFO_ELFUTILS_HEADERS}")
add_dependencies(gpuinfo_job gpuinfo-tracer)
set(tracer_library "${CMAKE_CURRENT_BINARY_DIR}/job/inject/libgpuinfo-tracer.so")
set(sitecustomize "${CMAKE_CURRENT_SOURCE_DIR}/job/inject/sitecustomize.py")
set_source_files_properties(job/record/carried_files.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPUINFO_TRACER_LIBRARY=\"${tracer_library}\";GPUINFO_SITECUSTOMIZE=\"${sitecustomize}\""
  OBJECT_DEPENDS "${tracer_library};${sitecustomize}")

gpuinfo_layer(diagnostics gpuinfo_load gpuinfo_job)
# The anchors are too slow unoptimised, even for tests.
set_source_files_properties(diagnostics/burn/burner.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

gpuinfo_layer(report gpuinfo_core)
target_link_libraries(gpuinfo_report PRIVATE nlohmann_json::nlohmann_json)
file(GLOB page_scripts CONFIGURE_DEPENDS report/html/page/*.js)
set(page_script "${CMAKE_CURRENT_BINARY_DIR}/page.js")
set(page_style "${CMAKE_CURRENT_SOURCE_DIR}/report/html/page/page.css")
add_custom_command(OUTPUT "${page_script}" DEPENDS ${page_scripts} VERBATIM
                   COMMAND "${CMAKE_COMMAND}" -E cat ${page_scripts} > "${page_script}")
target_sources(gpuinfo_report PRIVATE "${page_script}")
set_source_files_properties(report/html/html.cpp PROPERTIES
  COMPILE_DEFINITIONS "GPUINFO_PAGE_SCRIPT=\"${page_script}\";GPUINFO_PAGE_STYLE=\"${page_style}\""
  OBJECT_DEPENDS "${page_script};${page_style}")
set_source_files_properties(report/report.cpp PROPERTIES COMPILE_DEFINITIONS GPUINFO_VERSION="${PROJECT_VERSION}")

gpuinfo_layer(cli gpuinfo_job gpuinfo_diagnostics gpuinfo_compare gpuinfo_report)
target_link_libraries(gpuinfo_cli PRIVATE CLI11::CLI11)

add_executable(gpuinfo cli/main.cpp)
target_link_libraries(gpuinfo PRIVATE gpuinfo_cli)
set_target_properties(gpuinfo PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(NOT GPUINFO_SANITIZERS)
  # So that the binary can be copied to a machine with nothing but glibc and the driver.
  target_link_options(gpuinfo PRIVATE -static-libstdc++ -static-libgcc)
  target_link_options(gpuinfo PRIVATE ${GPUINFO_WITHOUT_RPATH})
endif()
