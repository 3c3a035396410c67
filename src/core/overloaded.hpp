#pragma once

namespace gpuinfo {

template <class... Functions>
struct Overloaded : Functions... {  // NOLINT(misc-multiple-inheritance): each base is a lambda
  using Functions::operator()...;
};
template <class... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace gpuinfo
