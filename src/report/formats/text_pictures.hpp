#pragma once

#include "report/record.hpp"

namespace gpuinfo::report {

struct TextPicture {
  std::vector<std::string> lines{};
  std::string legend{};  // follows the label
  bool has_heading_line = false;
};

// Returns no lines for a picture that only the HTML page can draw. The caller must pass the lines through printable().
TextPicture draw_in_text(const Picture& picture);

}  // namespace gpuinfo::report
