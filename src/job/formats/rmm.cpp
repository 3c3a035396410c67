// Reads RMM's CSV allocation log, also after a spreadsheet has saved it again.

#include <algorithm>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include "core/reading.hpp"
#include "core/text.hpp"
#include "job/formats/readers.hpp"

namespace gpuinfo::job::formats {
namespace {

constexpr std::size_t longest_line = 64 * KiB;

std::vector<std::string_view> cells_of(std::string_view line, char separator) {
  std::vector<std::string_view> cells;
  bool quoted = false;
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') quoted = !quoted;
    if (i < line.size() && (quoted || line[i] != separator)) continue;
    auto cell = trim(line.substr(start, i - start));
    if (cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"')) cell = trim(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
    start = i + 1;
  }
  return cells;
}

std::optional<std::uint64_t> parse_pointer(std::string_view text) {
  if (text == "(nil)") return 0;
  return to_integer(text.starts_with("0x") || text.starts_with("0X") ? text.substr(2) : text, 16);
}

// "1,048,576" or "1.048.576", in which every group but the first has three digits.
std::optional<std::uint64_t> parse_grouped(std::string_view text) {
  for (const std::string_view mark : {",", ".", " ", "'", "\u00a0", "\u202f"}) {
    std::string digits;
    auto rest = text;
    for (; rest.size() > 3 + mark.size() && rest.substr(rest.size() - 3 - mark.size()).starts_with(mark);
         rest.remove_suffix(3 + mark.size())) {
      digits.insert(0, rest.substr(rest.size() - 3));
    }
    if (const auto value = !digits.empty() && rest.size() <= 3 ? to_integer(digits.insert(0, rest)) : std::nullopt)
      return value;
  }
  return std::nullopt;
}

Reading<std::uint64_t> parse_byte_count(std::string_view cell) {
  if (const auto plain = to_integer(cell)) return *plain;
  auto text = lower_case(cell);
  if (text.size() <= 7 && text.ends_with(".000"))
    return Unknown{"is ambiguous: the point may mark decimals or thousands"};
  if (const auto grouped = parse_grouped(text)) return *grouped;

  std::ranges::replace(text, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < 0 || value >= 1e18 ||
      value != std::floor(value))
    return Unknown{"is not a number of bytes"};
  const auto bytes = static_cast<std::uint64_t>(value);
  const auto digits = std::ranges::count_if(text.substr(0, text.find('e')), [](char c) { return c != '.'; });
  if (std::cmp_less(digits, std::to_string(bytes).size()))
    return Unknown{"has lost digits to a spreadsheet's scientific notation"};
  return bytes;
}

// Parses "10:00:00.123456". Only the chart uses times, so a time that a spreadsheet has reformatted is read as zero.
Seconds parse_time_of_day(std::string_view text) {
  if (text.size() != 15 || text[2] != ':' || text[5] != ':') return {};
  const auto part = [&](std::size_t start, std::size_t digits) {
    return to_integer<int>(text.substr(start, digits)).value_or(0);
  };
  return std::chrono::hours{part(0, 2)} + std::chrono::minutes{part(3, 2)} + std::chrono::seconds{part(6, 2)} +
         std::chrono::microseconds{part(9, 6)};
}

class LogReader {
 public:
  explicit LogReader(InputFile& file) : file_{file} {}

  model::Recording read() && {
    model::Recording recording{model::Source::rmm};
    // RMM's Python package names each device's log NAME.devN.EXT.
    const auto suffix =
        std::string_view{file_.name()}.substr(std::min(file_.name().rfind(".dev"), file_.name().size()));
    auto& events =
        recording
            .devices[suffix.empty() ? 0 : to_integer<std::uint8_t>(split(suffix.substr(4), '.').front()).value_or(0)]
            .events;
    for (auto line = file_.read_line(longest_line); !line.empty(); line = file_.read_line(longest_line)) {
      if (line.size() == longest_line)
        throw file_.error("is not an RMM log", fmt::format("Line {} has no end.", line_number_ + 1));
      ++line_number_;
      if (trim(line).find_first_not_of(",;\t\"") == std::string_view::npos || trim(line).starts_with("sep=")) continue;
      if (columns_.empty() || line.find("ointer") != std::string_view::npos) {
        read_header(line);
      } else {
        const auto cells = cells_of(line, separator_);
        if (!line.ends_with('\n') && !line.ends_with('\r') && cells.size() < header_cells_)
          throw file_.error("is cut short", fmt::format("It ends in the middle of line {}.", line_number_));
        file_.count_made(bytes_to_analyse_an_event);
        events.push_back(read_event(cells));
      }
    }
    return recording;
  }

 private:
  void read_header(std::string_view line) {
    separator_ = std::ranges::max({',', ';', '\t'}, {}, [&](char each) { return std::ranges::count(line, each); });
    const auto header = lower_case(line);
    const auto names = cells_of(header, separator_);
    header_cells_ = names.size() - static_cast<std::size_t>(std::ranges::count(names, ""));
    columns_.clear();
    for (const auto* name : {"action", "pointer", "size", "stream", "time"}) {
      columns_.push_back(static_cast<std::size_t>(std::ranges::find(names, name) - names.begin()));
      if (columns_.back() == names.size() && columns_.size() < 4)
        throw file_.error("is not an RMM log", fmt::format("It has no column named {}.", name));
    }
  }

  [[nodiscard]] model::TraceEvent read_event(const std::vector<std::string_view>& cells) const {
    const auto cell = [&](std::size_t column) {
      return columns_[column] < cells.size() ? cells[columns_[column]] : std::string_view{};
    };
    const auto bad = [&](std::string_view what, std::string_view text, std::string_view why) {
      return file_.error(fmt::format("cannot be read at line {}", line_number_),
                         fmt::format("The {} \"{}\" {}.", what, text.substr(0, 60), why),
                         "Use the log as RMM wrote it, or save it with every column as text.");
    };
    const auto name = lower_case(cell(0));
    if (name != "allocate" && name != "free" && name != "allocate failure")
      throw bad("action", cell(0), "is not one of RMM's");
    const auto action = name == "allocate" ? model::Action::allocate
                        : name == "free"   ? model::Action::free
                                           : model::Action::out_of_memory;
    const auto pointer = action == model::Action::out_of_memory ? model::unknown_free_bytes : parse_pointer(cell(1));
    if (!pointer) throw bad("pointer", cell(1), "is not hexadecimal");
    const auto bytes = parse_byte_count(cell(2));
    if (!bytes) throw bad("size", cell(2), bytes.reason());
    if (*bytes > model::largest_size_bytes && action != model::Action::out_of_memory)
      throw bad("size", cell(2), "is more than any GPU has");
    return {*pointer, *bytes, parse_pointer(cell(3)).value_or(0), model::no_stack, action, parse_time_of_day(cell(4))};
  }

  InputFile& file_;
  char separator_ = ',';
  std::vector<std::size_t> columns_;
  std::size_t header_cells_ = 0;
  std::uint64_t line_number_ = 0;
};

}  // namespace

model::Recording read_rmm_log(InputFile& file) {
  return LogReader{file}.read();
}

}  // namespace gpuinfo::job::formats
