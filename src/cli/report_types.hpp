#pragma once

#include "report/picture.hpp"
#include "report/report.hpp"

// The names from report/ that nearly every line of a view uses.
namespace gpuinfo::cli {

namespace picture = report::picture;
using report::Detail;
using report::DeviceReport;
using report::List;
using report::Picture;
using report::Record;
using report::Report;
using report::summary_if;
using report::Table;
using report::Unit;
using report::untitled;
using report::Value;

}  // namespace gpuinfo::cli
