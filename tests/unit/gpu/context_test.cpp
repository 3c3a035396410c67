#include "gpuinfo/context.hpp"

#include "support/catch.hpp"

namespace gpuinfo {

// The constructor is noexcept, so an error from loading the driver would end this program.
TEST_CASE("a scope for an empty context needs no driver", "[context]") {
  CHECK_NOTHROW(ScopedContext{ContextView{}});
}

}  // namespace gpuinfo
