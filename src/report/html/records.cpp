#include "report/html/records.hpp"

#include <algorithm>
#include <array>
#include <span>

#include <fmt/format.h>

#include "core/text.hpp"
#include "report/formats/markup.hpp"
#include "report/formats/text_layout.hpp"
#include "report/formats/text_pictures.hpp"
#include "report/html/picture_json.hpp"
#include "report/picture.hpp"

namespace gpuinfo::report {
namespace {

constexpr std::size_t most_unfolded_rows = 40;
constexpr std::size_t most_rows = 2000;

std::string value_html(const Entry& entry) {
  constexpr std::array<std::string_view, 5> statuses{"pass", "warn", "fail", "incomplete", "skip"};
  const auto text = cell_text(entry);
  if (entry.key == "status" && std::ranges::count(statuses, text) > 0) return status_html(text);
  if (!entry.meter) return escaped(text);
  return fmt::format(R"(<meter value="{:.3f}"></meter> {})", entry.meter->share,
                     text.empty() ? format_percent(entry.meter->share) : escaped(text));
}

std::string rows_html(const Table& table, std::size_t first, std::size_t end) {
  struct HtmlColumn {
    std::string_view label;
    std::string_view attributes{};
  };
  const auto rows = std::span{table.rows}.subspan(first, end - first);
  std::vector<HtmlColumn> columns;
  std::string html = R"(<div class="table"><table><thead><tr>)";
  for (const auto label : column_labels(table, end, Detail::page)) {
    auto& column = columns.emplace_back(HtmlColumn{label});
    for (const auto& row : rows) {
      const auto* entry = cell_under(label, row, Detail::page);
      if (entry != nullptr && is_numeric(*entry)) column.attributes = R"( class="number")";
      if (entry != nullptr && entry->shortenable && entry->key != "name") column.attributes = R"( class="long")";
    }
    html += fmt::format("<th{}>{}</th>", column.attributes, escaped(label));
  }
  if (columns.empty()) return "";
  html += "</tr></thead><tbody>";
  for (const auto& row : rows) {
    html += "<tr>";
    for (const auto& [label, attributes] : columns) {
      const auto* entry = cell_under(label, row, Detail::page);
      html += fmt::format("<td{}>{}</td>", attributes, entry != nullptr ? value_html(*entry) : "");
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>";
}

std::string field_html(const Entry& entry) {
  const auto* value = std::get_if<Value>(&entry.content);
  const auto* unknown = value == nullptr || entry.shown_as ? nullptr : std::get_if<Unknown>(&value->content);
  const auto html =
      unknown != nullptr ? fmt::format(R"(<span class="note">{}</span>)", escaped(unknown->reason)) : value_html(entry);
  return fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escaped(*entry.label), html);
}

std::string lines_html(const std::vector<std::string>& lines) {
  std::string html = "<pre>";
  for (const auto& line : lines) html += escaped(line) + '\n';
  return html + "</pre>";
}

// Without JavaScript, the page shows the terminal's text drawing, if the picture has one.
std::string figure_html(const std::string& label, const Picture& picture) {
  const auto drawn = draw_in_text(picture);
  const bool is_small = std::holds_alternative<picture::LineChart>(picture.shape) ||
                        std::holds_alternative<picture::Histogram>(picture.shape) ||
                        std::holds_alternative<picture::Spread>(picture.shape);
  return fmt::format(
      R"(<figure{}><figcaption>{}</figcaption><script type="application/json">{}</script><noscript>{}<p class="note">{}</p></noscript></figure>)"
      "\n",
      is_small ? R"( class="small")" : "", escaped(label), picture_json(picture),
      drawn.lines.empty() ? "" : lines_html(drawn.lines),
      drawn.lines.empty() ? "This picture needs JavaScript." : escaped(drawn.legend));
}

struct Parts {
  std::string fields;
  std::string figures;
  std::string blocks;
};

std::string block_html(const Entry& entry, int heading_level) {
  if (const auto* picture = entry.picture()) {
    const auto lines = lines_html(draw_in_text(*picture).lines);
    return entry.detail == Detail::summary ? lines : "<details><summary>Show</summary>" + lines + "</details>";
  }
  const auto* table = std::get_if<Table>(&entry.content);
  return table != nullptr ? table_html(*table) : record_html(std::get<Record>(entry.content), heading_level + 1);
}

void gather(const Record& record, int heading_level, Parts& parts) {
  for (const auto& entry : record.entries()) {
    if (!entry.is_shown_at(Detail::page)) continue;
    const auto* section = std::get_if<Record>(&entry.content);
    if (entry.is_field()) {
      parts.fields += field_html(entry);
    } else if (entry.picture() != nullptr && !std::holds_alternative<picture::Listing>(entry.picture()->shape)) {
      parts.figures += figure_html(entry.label.value_or(""), *entry.picture());
    } else if (section != nullptr && !entry.label) {
      gather(*section, heading_level, parts);
    } else if (const auto block = block_html(entry, heading_level); !block.empty()) {
      if (entry.label)
        parts.blocks += fmt::format("<h{0}>{1}</h{0}>", std::min(heading_level, 6), escaped(*entry.label));
      parts.blocks += block;
    }
  }
}

}  // namespace

std::string record_html(const Record& record, int heading_level) {
  Parts parts;
  gather(record, heading_level, parts);
  const auto unless_empty = [](const char* start, const std::string& content, const char* end) {
    return content.empty() ? "" : start + content + end;
  };
  return unless_empty("<dl>", parts.fields, "</dl>") +
         unless_empty(R"(<div class="figures">)", parts.figures, "</div>") + parts.blocks;
}

std::string table_html(const Table& table) {
  const auto count = table.rows.size();
  if (count == 0)
    return table.when_empty.empty() ? "" : fmt::format(R"(<p class="note">{}</p>)", escaped(table.when_empty));
  const auto unfolded = std::min(count, table.shown_rows == Table{}.shown_rows ? most_unfolded_rows : table.shown_rows);
  auto html = rows_html(table, 0, unfolded);
  if (count == unfolded) return html;
  html += fmt::format("<details><summary>{}</summary>{}", format_count(count - unfolded, "more row"),
                      rows_html(table, unfolded, std::min(count, most_rows)));
  if (count > most_rows)
    html += fmt::format(R"(<p class="note">The last {} rows are left out.</p>)", count - most_rows);
  return html + "</details>";
}

std::string status_html(std::string_view status) {
  return fmt::format(R"(<span class="status {0}">{0}</span>)", status);
}

}  // namespace gpuinfo::report
