// The adapter for CuPy's pool: the methods of the MemoryHook that gpuinfo_hook.py installs. Written in Python, they
// would cost as much as a small kernel's launch. All of this runs with the GIL, and uses only Python's stable ABI.

#include <algorithm>

#include "job/inject/captures.hpp"
#include "job/inject/census/census.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/modules.hpp"
#include "job/inject/policies/guard.hpp"
#include "job/inject/policies/spill.hpp"
#include "job/inject/pools/pool.hpp"

namespace gpuinfo::job::inject {
namespace {

struct PyObject;

struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject* self, PyObject* arguments, PyObject* keywords);
  int flags = 3;  // METH_VARARGS | METH_KEYWORDS
  const char* help = nullptr;
};

struct PythonApi {
  PyObject* (*new_function)(PyMethodDef*, PyObject* self, PyObject* module) = nullptr;
  PyObject* (*intern)(const char* text) = nullptr;
  PyObject* (*item_of)(PyObject* dictionary, PyObject* key) = nullptr;
  std::uint64_t (*integer_of)(PyObject*) = nullptr;
  void (*clear_error)() = nullptr;
  void (*handled_exception)(PyObject** type, PyObject** value, PyObject** traceback) = nullptr;
  int (*is_exception_of)(PyObject* given, PyObject* type) = nullptr;
  void (*add_reference)(PyObject*) = nullptr;
  void (*drop_reference)(PyObject*) = nullptr;
  PyObject** memory_error = nullptr;
  PyObject* none = nullptr;

  bool find() {
    return bind(new_function, "PyCFunction_NewEx") && bind(intern, "PyUnicode_InternFromString") &&
           bind(item_of, "PyDict_GetItem") && bind(integer_of, "PyLong_AsUnsignedLongLongMask") &&
           bind(clear_error, "PyErr_Clear") && bind(handled_exception, "PyErr_GetExcInfo") &&
           bind(is_exception_of, "PyErr_GivenExceptionMatches") && bind(add_reference, "Py_IncRef") &&
           bind(drop_reference, "Py_DecRef") && bind(memory_error, "PyExc_MemoryError") && bind(none, "_Py_NoneStruct");
  }
};

constinit PythonApi python_api;
constinit Pool cupy_pool{Source::cupy};

// Made once, and never freed.
constinit struct {
  PyObject* device_id = nullptr;
  PyObject* mem_ptr = nullptr;
  PyObject* size = nullptr;
  PyObject* mem_size = nullptr;
} keyword_names;

std::uint64_t keyword(PyObject* keywords, PyObject* name) {
  auto* value = keywords != nullptr && name != nullptr ? python_api.item_of(keywords, name) : nullptr;
  const auto number = value != nullptr ? python_api.integer_of(value) : UINT64_MAX;
  if (number != UINT64_MAX) return number;
  python_api.clear_error();
  constinit static std::atomic<bool> has_told{false};
  if (!has_told.exchange(true))
    cupy_pool.tell_of_gap("This CuPy calls its memory hooks otherwise than gpuinfo expects, so arrays may be missing.");
  return 0;
}

PyObject* new_none() {
  python_api.add_reference(python_api.none);
  return python_api.none;
}

// The pool calls the hook from a `finally`, whatever went wrong.
bool is_handling_memory_error() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  python_api.handled_exception(&type, &value, &traceback);
  const bool matches = type != nullptr && python_api.is_exception_of(type, *python_api.memory_error) != 0;
  for (auto* object : {type, value, traceback}) python_api.drop_reference(object);
  return matches;
}

// The pool is about to ask the driver.
PyObject* before_segment(PyObject* /*self*/, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  begin_request_with_retry();
  return new_none();
}

PyObject* after_malloc(PyObject* /*self*/, PyObject* /*arguments*/, PyObject* keywords) {
  end_request_with_retry();
  const PoolBlock block{static_cast<int>(keyword(keywords, keyword_names.device_id)),
                        keyword(keywords, keyword_names.mem_ptr), keyword(keywords, keyword_names.size),
                        keyword(keywords, keyword_names.mem_size)};
  if (block.address != 0) {
    cupy_pool.allocated(block);
  } else if (block.requested_bytes > 0 && is_handling_memory_error()) {
    cupy_pool.refused(block.device, block.requested_bytes, free_bytes_on(block.device));
    take_census_of_failure(Waits::always);
  }
  return new_none();
}

// Before the free, since another thread may get the same address right after it.
PyObject* before_free(PyObject* /*self*/, PyObject* /*arguments*/, PyObject* keywords) {
  cupy_pool.freed(static_cast<int>(keyword(keywords, keyword_names.device_id)),
                  keyword(keywords, keyword_names.mem_ptr));
  return new_none();
}

}  // namespace
}  // namespace gpuinfo::job::inject

extern "C" {

// Returns the hook's method of that name. Null if this Python lacks a function.
[[gnu::visibility("default")]] void* gpuinfo_cupy_method(const char* name) {
  using namespace gpuinfo::job::inject;
  constinit static std::array<PyMethodDef, 3> methods{
      {{"alloc_preprocess", before_segment}, {"malloc_postprocess", after_malloc}, {"free_preprocess", before_free}}};
  auto* method = std::ranges::find(methods, std::string_view{name}, &PyMethodDef::name);
  if (method == methods.end() || !Pool::are_wanted() || !python_api.find()) return nullptr;
  keyword_names = {python_api.intern("device_id"), python_api.intern("mem_ptr"), python_api.intern("size"),
                   python_api.intern("mem_size")};
  return python_api.new_function(method, nullptr, nullptr);
}

[[gnu::visibility("default")]] int gpuinfo_guards() {
  return gpuinfo::job::inject::guards() ? 1 : 0;
}

// 0 if the array has to come from the pool. A graph that is being captured needs its temporaries to outlast their
// frees.
[[gnu::visibility("default")]] std::uint64_t gpuinfo_allocate_guarded(std::size_t bytes, int device) {
  using namespace gpuinfo::job::inject;
  return bytes == 0 || is_any_capture_under_way() ? 0 : allocate_guarded_array(bytes, device);
}

[[gnu::visibility("default")]] void gpuinfo_free_guarded(void* address) {
  gpuinfo::job::inject::free_guarded_array(address);
}

[[gnu::visibility("default")]] void gpuinfo_cupy_is_watched() {
  gpuinfo::job::inject::cupy_pool.mark_as_watched();
}
}
