# gpuinfo_embed_file(TARGET NAME FILE) makes the file's bytes a part of the target. core/embed.hpp gives access to them.
function(gpuinfo_embed_file target name file)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}_embedded.cpp")
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
asm(R"(.pushsection .rodata
       .globl @name@_start, @name@_end
       @name@_start: .incbin "@file@"
       @name@_end:
       .popsection)");
]])
  target_sources(${target} PRIVATE "${source}")
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${file}" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
