#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

// Where each CPython keeps a thread's frames: byte offsets into its private structs, on a 64-bit machine with the GIL.
// tests/scripts/pythons.test tries each row on a real interpreter.
namespace gpuinfo::job::inject {

struct PythonLayout {
  std::string_view version;
  std::size_t thread_frame;                   // in PyThreadState: the top frame, or the _PyCFrame that has it
  std::optional<std::size_t> cframe_frame{};  // in _PyCFrame
  std::size_t frame_previous;                 // these four are in PyFrameObject, or from 3.11 in _PyInterpreterFrame
  std::size_t frame_code;
  std::size_t frame_position;                // from 3.11 a pointer into the bytecode, and before that an int
  std::optional<std::size_t> frame_owner{};  // marks the frames that the interpreter pushes for its own use
  std::size_t code_file;                     // these three are in PyCodeObject
  std::size_t code_name;
  std::optional<std::size_t> code_bytecode{};
  int bytes_per_position = 1;
  std::optional<std::size_t> frame_locals{};  // later Pythons show a frame's variables without copying them
};

// clang-format off
inline constexpr std::array python_layouts{
    PythonLayout{"3.8.",  24, {}, 24, 32, 104, {}, 104, 112, {}, 1, 360},
    PythonLayout{"3.9.",  24, {}, 24, 32, 104, {}, 104, 112, {}, 1, 360},
    PythonLayout{"3.10.", 24, {}, 24, 32,  96, {}, 104, 112, {}, 2, 352},
    PythonLayout{"3.11.", 56,  8, 48, 32,  56, 69, 112, 120, 184, 1, 72},
    PythonLayout{"3.12.", 56,  0,  8,  0,  56, 70, 112, 120, 192, 1, 72},
    PythonLayout{"3.13.", 72, {},  8,  0,  56, 70, 112, 120, 200},
    PythonLayout{"3.14.", 72, {},  8,  0,  56, 74, 112, 120, 208},
};
// clang-format on

// The same in all of them.
namespace python_offsets {
inline constexpr std::size_t object_type = 8;
inline constexpr std::size_t object_size = 16;
inline constexpr std::size_t frame_of_object = 24;  // from 3.11, where PyFrameObject has its _PyInterpreterFrame
inline constexpr std::size_t type_name = 24;
inline constexpr std::size_t type_dealloc = 48;
}  // namespace python_offsets

// FRAME_OWNED_BY_CSTACK, which 3.14 renames FRAME_OWNED_BY_INTERPRETER.
inline constexpr char first_owner_without_code = 3;

}  // namespace gpuinfo::job::inject
