#include "cli/progress.hpp"

#include "cli/output.hpp"
#include "core/text.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {

ProgressDisplay::ProgressDisplay(const Invocation& invocation)
    : enabled_{isatty(STDERR_FILENO) != 0 && !invocation.quiet && !invocation.log_calls &&
               environment_variable("TERM") != "dumb"} {}

ProgressDisplay::~ProgressDisplay() {
  if (lines_shown_ == 0) return;
  write_all(STDERR_FILENO, "\r");
  for (; lines_shown_ > 0; --lines_shown_) write_all(STDERR_FILENO, "\x1b[A");
  write_all(STDERR_FILENO, "\x1b[J");
}

bool ProgressDisplay::due() const {
  return enabled_ && (!since_drawn_ || since_drawn_->elapsed() > Seconds{0.09});
}

void ProgressDisplay::draw(const std::vector<std::string>& lines) {
  if (!enabled_ || (lines.empty() && lines_shown_ == 0)) return;
  constexpr std::size_t most_lines = 16;  // more than a screenful could not be wiped
  const auto width = style_for(STDERR_FILENO, Color::never).width - 1;
  std::string text = "\r";
  for (; lines_shown_ > 0; --lines_shown_) text += "\x1b[A";
  for (; lines_shown_ < std::min(lines.size(), most_lines); ++lines_shown_) {
    text += report::shorten(printable(lines[lines_shown_]), width) + "\x1b[K\n";
  }
  write_all(STDERR_FILENO, text + "\x1b[J");
  since_drawn_.emplace();
}

}  // namespace gpuinfo::cli
