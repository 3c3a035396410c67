# Debian's zsh does not look in site-functions under /usr.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_FILE}")
  if(CPACK_TEMPORARY_DIRECTORY)
    set(zsh "${CPACK_TEMPORARY_DIRECTORY}/usr/share/zsh")
    file(RENAME "${zsh}/site-functions" "${zsh}/vendor-completions")
  endif()
endif()
