#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/stream_test/stream_test.hpp"

namespace gpuinfo::cli {

Record stream_fields(const stream_test::Result& result);

}  // namespace gpuinfo::cli
