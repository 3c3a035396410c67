#pragma once

#include <string>

#include "cli/report_types.hpp"
#include "diagnostics/memtest/memtest.hpp"

namespace gpuinfo::cli {

Record memtest_fields(const memtest::Result& result, const memtest::Options& options, const node::Gpu& gpu);

// For a GPU on which the test never began, so that scripts still find the main keys of memtest_fields.
Record untested_fields(const memtest::Options& options);

// "[###.....] 2.00 s left  0 errors  3012 GB/s  march"
std::string progress_text(const memtest::Result& result);

void list_tests(Report& report);

}  // namespace gpuinfo::cli
