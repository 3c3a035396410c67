#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

namespace gpuinfo {

// An object that stays shared with every process forked afterwards.
template <class T>
std::shared_ptr<T> make_shared_across_fork() {
  void* pages = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc{};
  return {new (pages) T{}, [](T* object) { munmap(object, sizeof(T)); }};
}

}  // namespace gpuinfo
