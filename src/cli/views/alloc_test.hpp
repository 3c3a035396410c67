#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/alloc_test/alloc_test.hpp"

namespace gpuinfo::cli {

Record allocation_fields(const alloc_test::Result& result, const alloc_test::Options& options, bool verbose);

}  // namespace gpuinfo::cli
