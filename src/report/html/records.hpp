#pragma once

#include "report/record.hpp"

// The parts of an HTML page. Each function returns an empty string if there is nothing to show.
namespace gpuinfo::report {

// The record's single values, then its pictures, then its tables and sections.
std::string record_html(const Record& record, int heading_level);

std::string table_html(const Table& table);
std::string status_html(std::string_view status);

}  // namespace gpuinfo::report
