add_subdirectory(standin)
