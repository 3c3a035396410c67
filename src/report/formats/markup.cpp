#include "report/formats/markup.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo::report {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    const bool special = std::string_view{"<>&\"'"}.find(c) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{c}) : std::string{c};
  }
  return result;
}

}  // namespace gpuinfo::report
