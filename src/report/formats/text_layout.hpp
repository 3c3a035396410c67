#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "report/record.hpp"

// Lays out plain text for a terminal. wrap, cell_text and lay_out pass their text through printable().
namespace gpuinfo::report {

// In terminal cells.
std::size_t width_of(std::string_view text);

std::string shorten(std::string text, std::size_t width);

// Breaks at spaces only, so a long path or UUID stays whole.
std::vector<std::string> wrap(std::string_view text, std::size_t width);

// The entry's value or list, in the unit of its key; "-" if it is unknown.
std::string cell_text(const Entry& entry);

std::string format_in_unit(double number, Unit unit);

// The labels of the values in the first `row_count` rows, in the order of their first appearance.
std::vector<std::string_view> column_labels(const Table& table, std::size_t row_count, Detail detail);

// Null if the row has no value in that column.
const Entry* cell_under(std::string_view label, const Record& row, Detail detail);
bool is_numeric(const Entry& entry);

// The heading line, then a line for each row.
std::vector<std::string> lay_out(const Table& table, std::size_t width, Detail detail = Detail::summary);

// "[###.....]"
std::string bar(double share, std::size_t cells);

}  // namespace gpuinfo::report
