#pragma once

#include <string>

#include "diagnostics/conditions.hpp"
#include "diagnostics/memtest/memtest.hpp"
#include "report/record.hpp"

namespace gpuinfo::cli {

Record memtest_fields(const memtest::Result& result, const memtest::Options& options, const Gpu& gpu, bool verbose);

// The same keys for a GPU on which the test never began.
Record untested_fields(const memtest::Options& options);

Record condition_fields(const Conditions& conditions, bool verbose);

// "[###.....] march  3012 GB/s  0 errors  1.2 s left"
std::string progress_text(const memtest::Result& result);

}  // namespace gpuinfo::cli
