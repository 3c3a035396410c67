#include "report/formats/text_layout.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "core/overloaded.hpp"
#include "core/text.hpp"

namespace gpuinfo::report {
namespace {

// A shortenable column that would have to be narrower than this is dropped.
constexpr std::size_t narrowest_column = 10;

struct Column {
  std::string label;
  std::vector<std::string> cells;
  std::size_t width = 0;
  bool numeric = false;
  bool shortenable = false;
};

std::string value_text(const Value& value, Unit unit) {
  return std::visit(Overloaded{[](const Unknown&) -> std::string { return "-"; },
                               [](bool flag) -> std::string { return flag ? "yes" : "no"; },
                               [](const std::string& text) { return printable(text); },
                               [&](double number) { return format_in_unit(number, unit); },
                               [&](std::integral auto number) {
                                 return unit == Unit::none ? std::to_string(number)
                                                           : format_in_unit(static_cast<double>(number), unit);
                               }},
                    value.content);
}

std::string cell_text_with_meter(const Entry& entry) {
  const auto text = cell_text(entry);
  return entry.meter ? bar(entry.meter->share, entry.meter->cells) + (text.empty() ? "" : " ") + text : text;
}

std::vector<Column> columns_of(const Table& table, Detail detail) {
  const auto row_count = std::min(table.rows.size(), table.shown_rows);
  std::vector<Column> columns;
  for (const auto label : column_labels(table, row_count, detail)) {
    auto& column = columns.emplace_back(Column{printable(label), std::vector<std::string>(row_count)});
    column.width = width_of(column.label);
    for (std::size_t row = 0; row < row_count; ++row) {
      const auto* entry = cell_under(label, table.rows[row], detail);
      if (entry == nullptr) continue;
      column.cells[row] = cell_text_with_meter(*entry);
      column.width = std::max(column.width, width_of(column.cells[row]));
      column.numeric = column.numeric || is_numeric(*entry);
      column.shortenable = column.shortenable || entry->shortenable;
    }
  }
  return columns;
}

std::size_t total_width(const std::vector<Column>& columns, std::size_t gap) {
  std::size_t total = 0;
  for (const auto& column : columns) total += column.width + gap;
  return saturating_subtract(total, gap);
}

// Narrows the shortenable columns, and then drops them, until the table fits. Returns the gap between columns: 2, or 1
// if the table is still too wide.
std::size_t fit(std::vector<Column>& columns, std::size_t width) {
  while (total_width(columns, 2) > width) {
    const auto widest =
        std::ranges::max_element(columns, {}, [](const Column& each) { return each.shortenable ? each.width : 0; });
    if (!widest->shortenable) return 1;
    if (widest->width > narrowest_column) {
      --widest->width;
    } else {
      columns.erase(widest);
    }
  }
  return 2;
}

}  // namespace

std::size_t width_of(std::string_view text) {
  // fmt pads by display width, so the text's width follows from how much padding fmt adds.
  const std::size_t ample = 2 * text.size();
  return ample - (fmt::formatted_size("{:<{}}", text, ample) - text.size());
}

std::string shorten(std::string text, std::size_t width) {
  if (width_of(text) <= width) return text;
  text.resize(std::min(text.size(), 4 * width));
  const auto drop_character = [&] {
    while (text.size() > 1 && (static_cast<unsigned char>(text.back()) & 0xc0U) == 0x80) text.pop_back();
    text.pop_back();
  };
  while (!text.empty()) {
    drop_character();
    if (width_of(text) + 3 <= width) break;
  }
  return text + "...";
}

std::vector<std::string> wrap(std::string_view text, std::size_t width) {
  const auto safe = printable(text);
  std::vector<std::string> lines;
  std::size_t used = 0;
  for (const auto word : split(safe, ' ')) {
    const auto needed = width_of(word);
    if (lines.empty() || used + 1 + needed > width) {
      lines.emplace_back(word);
      used = needed;
    } else {
      lines.back().append(" ").append(word);
      used += 1 + needed;
    }
  }
  return lines;
}

std::string format_in_unit(double number, Unit unit) {
  if (number < 0 && unit != Unit::none) {
    const auto magnitude = format_in_unit(-number, unit);
    return magnitude.starts_with('<') ? magnitude : '-' + magnitude;  // a bound such as "<0.1%" takes no sign
  }
  switch (unit) {
    case Unit::bytes: return format_bytes(static_cast<std::uint64_t>(std::min(number, 1.8e19)));
    case Unit::seconds: return format_duration(Seconds{number});
    case Unit::bytes_per_second: return format_rate(number);
    case Unit::celsius: return fmt::format("{:.0f} C", number);
    case Unit::watts: return fmt::format("{:.0f} W", number);
    case Unit::hertz: return fmt::format("{:.0f} MHz", number / 1e6);
    case Unit::ratio: return format_percent(number);
    case Unit::flops: return format_flops(number);
    case Unit::operations: return format_operation_rate(number);
    case Unit::none: break;
  }
  return fmt::format("{:.6g}", number);
}

std::string cell_text(const Entry& entry) {
  if (entry.shown_as) return printable(*entry.shown_as);
  const auto unit = entry.key ? unit_of(*entry.key) : Unit::none;
  const auto* list = std::get_if<List>(&entry.content);
  if (list == nullptr) return value_text(std::get<Value>(entry.content), unit);
  std::vector<std::string> parts;
  parts.reserve(list->values.size());
  for (const auto& value : list->values) parts.push_back(value_text(value, unit));
  return parts.empty() ? "none" : join(parts, list->separator);
}

bool is_numeric(const Entry& entry) {
  const auto* value = std::get_if<Value>(&entry.content);
  return value != nullptr && value->number();
}

std::vector<std::string_view> column_labels(const Table& table, std::size_t row_count, Detail detail) {
  std::vector<std::string_view> labels;
  for (const auto& row : std::span{table.rows}.first(row_count)) {
    for (const auto& entry : row.entries()) {
      if (entry.is_field() && entry.is_shown_at(detail) && std::ranges::count(labels, *entry.label) == 0)
        labels.push_back(*entry.label);
    }
  }
  return labels;
}

const Entry* cell_under(std::string_view label, const Record& row, Detail detail) {
  const auto found = std::ranges::find_if(row.entries(), [&](const Entry& entry) {
    return entry.label == label && entry.is_field() && entry.is_shown_at(detail);
  });
  return found != row.entries().end() ? &*found : nullptr;
}

std::vector<std::string> lay_out(const Table& table, std::size_t width, Detail detail) {
  auto columns = columns_of(table, detail);
  if (columns.empty()) return {};
  const auto gap = fit(columns, width);

  std::vector<std::string> lines(1 + std::min(table.rows.size(), table.shown_rows));
  for (std::size_t line = 0; line < lines.size(); ++line) {
    for (const auto& column : columns) {
      const auto text = shorten(line == 0 ? column.label : column.cells[line - 1], column.width);
      lines[line] +=
          column.numeric ? fmt::format("{:>{}}", text, column.width) : fmt::format("{:<{}}", text, column.width);
      lines[line].append(gap, ' ');
    }
    lines[line].erase(lines[line].find_last_not_of(' ') + 1);
  }
  if (table.rows.size() > table.shown_rows) {
    lines.push_back(fmt::format("... and {} more", table.rows.size() - table.shown_rows));
  }
  return lines;
}

std::string bar(double share, std::size_t cells) {
  const auto filled = static_cast<std::size_t>(std::lround(std::clamp(share, 0.0, 1.0) * static_cast<double>(cells)));
  return fmt::format("[{:.<{}}]", std::string(filled, '#'), cells);
}

}  // namespace gpuinfo::report
