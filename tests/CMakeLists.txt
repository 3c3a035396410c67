add_subdirectory(standin)
add_subdirectory(jobs)

option(GPUINFO_REQUIRE_JUDGES "Fail, not skip, a test whose outside program or header is missing" OFF)

find_package(Catch2 REQUIRED)
# CUDA 12's nvml.h lacks some of what gpuinfo reads.
function(is_new_enough result header)
  file(STRINGS "${header}" found REGEX "nvmlRepairStatus_v1" LIMIT_COUNT 1)
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_file(GPUINFO_NVML_HEADER nvml.h VALIDATOR is_new_enough HINTS ${CUDAToolkit_INCLUDE_DIRS} "${PROJECT_SOURCE_DIR}/build/tools/include")

# Unoptimised in every build, since tests take far longer to compile than to run.
add_compile_options(-O0)

add_library(test_support OBJECT support/main.cpp support/program.cpp)
set_target_properties(test_support PROPERTIES UNITY_BUILD OFF)
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC Catch2::Catch2 nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(test_support PUBLIC GPUINFO_CATCH_MAJOR=${Catch2_VERSION_MAJOR} CATCH_CONFIG_FAST_COMPILE
                           PRIVATE GPUINFO_PROGRAM="$<TARGET_FILE:gpuinfo>")

function(gpuinfo_test_program folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "nvml_layout")
  add_executable(${folder}_tests ${sources})
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(${folder}_tests PRIVATE support/catch.hpp <filesystem> <nlohmann/json.hpp>)
  endif()
  target_link_libraries(${folder}_tests PRIVATE test_support ${ARGN})
endfunction()

function(gpuinfo_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
  if(name MATCHES "^gpu\\." OR NOT GPUINFO_REQUIRE_JUDGES)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endfunction()

gpuinfo_test_program(unit gpuinfo_program)
set_source_files_properties(unit/diagnostics/memtest/faulty_memory.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON
                            SKIP_PRECOMPILE_HEADERS ON)
foreach(tag units ranking signature report host budget telemetry judge arithmetic pool detection diagnosis pickle history totals real_totals growth vote process context replay fit
            secrets invariance crash)
  gpuinfo_test(unit.${tag} unit_tests "[${tag}]")
endforeach()
if(GPUINFO_NVML_HEADER)
  cmake_path(GET GPUINFO_NVML_HEADER PARENT_PATH nvml_folder)
  target_sources(unit_tests PRIVATE unit/driver/nvml_layout_test.cpp)
  target_include_directories(unit_tests SYSTEM PRIVATE "${nvml_folder}")
  gpuinfo_test(unit.nvml unit_tests "[nvml]")
else()
  gpuinfo_test(unit.nvml sh -c "exit 77")
endif()

gpuinfo_test_program(cli standin_machine)
add_dependencies(cli_tests gpuinfo scripted_job linked_job static_job job_libraries)
target_compile_definitions(cli_tests PRIVATE GPUINFO_JOBS="$<TARGET_FILE_DIR:scripted_job>")
foreach(tag usage inspection isolation memtest allocation streams bench kernel doctor check compare snapshot scale
            harness verdicts output kernel_log links peers jobs run run_process run_python run_pools run_leaks run_live run_host run_card fit burn burn_rates
            run_crash run_guard run_census recorded_jobs job_log saved_log start_failures run_files run_signals speed inflation endurance failures hangs)
  gpuinfo_test(cli.${tag} cli_tests "[${tag}]")
endforeach()
set_tests_properties(cli.hangs PROPERTIES RUN_SERIAL ON)

gpuinfo_test_program(library gpuinfo_library gpuinfo_headers gpuinfo_kernels)
# Only what the task kernels need, so that ThreadSanitizer does not have to build the whole program.
foreach(source core/cancellation core/check core/check_id load/task_kernels process/signals)
  target_sources(library_tests PRIVATE ../src/${source}.cpp)
endforeach()
gpuinfo_test(library.simulated gpuinfo-simulate two-gpus $<TARGET_FILE:library_tests>)

gpuinfo_test_program(kernels gpuinfo_program)
gpuinfo_test(kernels.simulated gpuinfo-simulate two-gpus $<TARGET_FILE:kernels_tests>)

# The example is taken from the page, so that what readers see is what is compiled.
file(READ "${PROJECT_SOURCE_DIR}/docs/library.md" page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/library.md")
string(REGEX MATCH "```cpp\n([^`]*)```" example "${page}")
file(CONFIGURE OUTPUT library_example.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(library_example "${CMAKE_CURRENT_BINARY_DIR}/library_example.cpp")
target_link_libraries(library_example PRIVATE gpuinfo::gpuinfo)
gpuinfo_test(library.example gpuinfo-simulate two-gpus $<TARGET_FILE:library_example>)

gpuinfo_test_program(gpu)
add_dependencies(gpu_tests gpuinfo)
gpuinfo_test(gpu.library library_tests --needs-gpu)
gpuinfo_test(gpu.kernels kernels_tests --needs-gpu)
gpuinfo_test(gpu.frameworks python3 -B tests/frameworks/test_frameworks.py $<TARGET_FILE:gpuinfo>)
gpuinfo_test(gpu.commands gpu_tests --needs-gpu)
set_tests_properties(gpu.library gpu.kernels gpu.frameworks gpu.commands PROPERTIES RUN_SERIAL ON)

# These need other people's programs as judges, and exit 77 where one is missing.
file(GLOB scripts CONFIGURE_DEPENDS scripts/*.test)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  gpuinfo_test(scripts.${name} "${script}" "${PROJECT_BINARY_DIR}")
endforeach()

# The longest tests start first, so that no core idles at the end.
set_tests_properties(cli.failures cli.verdicts cli.harness scripts.library scripts.pages PROPERTIES COST 100)

# What scripts/quick runs: the tests that take a few seconds at most.
get_property(quick_tests DIRECTORY PROPERTY TESTS)
list(FILTER quick_tests INCLUDE REGEX "^(unit|library|kernels)\\.|^scripts\\.manual|^cli\\.(usage|inspection|output|doctor|kernel_log|links|bench|compare|snapshot|streams|run_python)$")
list(REMOVE_ITEM quick_tests unit.detection unit.real_totals unit.invariance)
set_tests_properties(${quick_tests} PROPERTIES LABELS quick)

if(GPUINFO_SANITIZERS MATCHES "fuzzer")
  add_executable(snapshot_fuzzer fuzz/snapshot_fuzzer.cpp)
  target_compile_options(gpuinfo_analysis PRIVATE -O1)
  target_link_libraries(snapshot_fuzzer PRIVATE gpuinfo_program -fsanitize=fuzzer)
else()
  add_library(snapshot_fuzzer OBJECT fuzz/snapshot_fuzzer.cpp)  # so that it keeps compiling
  target_link_libraries(snapshot_fuzzer PRIVATE gpuinfo_headers)
endif()
