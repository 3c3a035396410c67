# The toolchain file for arm64. packaging/prepare.sh fetches what it names.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH checkout)
set(CMAKE_CXX_COMPILER "${checkout}/build/packaging-tools/bin/aarch64-conda-linux-gnu-g++")
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

set(libraries "${checkout}/build/arm64-libraries/usr")
set(CMAKE_PREFIX_PATH "${libraries}")
set(CMAKE_LIBRARY_PATH "${libraries}/lib/aarch64-linux-gnu")
set(Protobuf_PROTOC_EXECUTABLE /usr/bin/protoc CACHE FILEPATH "Of the same Debian release as the library")
