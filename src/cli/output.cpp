#include "cli/output.hpp"

#include <sys/ioctl.h>

#include "core/text.hpp"
#include "report/formats/json.hpp"
#include "report/formats/junit.hpp"
#include "report/formats/prometheus.hpp"
#include "report/html/html.hpp"

namespace gpuinfo::cli {
namespace {

constexpr std::string_view clear_screen = "\x1b[H\x1b[2J";

// The reader closed the pipe, as `head` does. That ends the command, but without an error message.
class PipeClosed : public StoppedError {
 public:
  PipeClosed() : StoppedError{"The output pipe was closed."} {}
};

}  // namespace

report::TerminalStyle style_for(int descriptor, Color color) {
  report::TerminalStyle style;
  const bool on_terminal = isatty(descriptor) != 0;
  if (winsize size{}; on_terminal)
    style.width = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const bool declined =
      !environment_variable("NO_COLOR").value_or("").empty() || environment_variable("TERM") == "dumb";
  style.color = color == Color::always || (color == Color::automatic && on_terminal && !declined);
  return style;
}

const OutputFile* Output::open_file() {
  if (invocation_.output_file == "-") stream_ = STDOUT_FILENO;
  if (!invocation_.output_file || *invocation_.output_file == "-") return nullptr;
  file_.emplace(*invocation_.output_file).reserve_for_report();
  return &*file_;
}

// Under --watch, each round is appended to a JSON or table file. The other formats hold one report, so are replaced.
void Output::write_file(const Report& report) {
  const auto format = invocation_.format();
  const auto text = render(report, format, {});
  if (file_has_rounds_ && (format == Format::json || format == Format::table)) {
    file_->append(format == Format::table ? '\n' + text : text);
  } else {
    file_->replace(format == Format::table && !report.bare_output ? report::render_heading(report) + text : text);
  }
  file_has_rounds_ = in_rounds_;
}

std::string Output::render(const Report& report, Format format, const report::TerminalStyle& style) const {
  switch (format) {
    case Format::json:
      return report::render_json(report, in_rounds_ ? report::JsonLayout::one_line : report::JsonLayout::indented);
    case Format::junit: return report::render_junit(report, invocation_.fail_on == FailOn::warn);
    case Format::prometheus: return report::render_prometheus(report);
    case Format::html: return report::render_html(report);
    case Format::table: break;
  }
  return report.bare_output ? *report.bare_output : report::render_table(report, style);
}

Format Output::stream_format() const {
  // While a file takes the report, the stream shows the table. With no file, or one that could not be opened, the
  // stream gets the format that was named.
  return file_ ? Format::table : invocation_.named_format.value_or(Format::table);
}

void Output::write_stream(const Report& report, bool more_follow) const {
  const auto style = style_for(stream_, invocation_.color);
  const auto format = stream_format();
  const bool only_verdict = format == Format::table && invocation_.quiet && !report.bare_output;
  auto text = only_verdict ? report::render_verdict(report, style) : render(report, format, style);
  if (in_rounds_ && format == Format::table && !only_verdict && !text.empty()) {
    text = isatty(stream_) != 0 ? std::string{clear_screen} + text : text + '\n';
  }
  if (write_all(stream_, text)) return;
  // When a file has the report, failing to print the table is not an error. A closed pipe still ends a watch.
  const bool is_courtesy = file_ && !report.bare_output;
  if (errno == EPIPE && (!is_courtesy || more_follow)) throw PipeClosed{};
  if (is_courtesy) return;
  throw InternalError{"The report could not be written to stdout.", errno_text(errno) + "."};
}

void Output::show_round(const Report& report) {
  if (file_) write_file(report);
  write_stream(report, true);
}

int Output::show_final(Report report) {
  // A usage error, or a job that did not start, must not overwrite the report of an earlier run.
  if ((report.status() == report::Status::error || report.keeps_earlier_files) && file_ && !file_has_rounds_ &&
      file_->would_replace_a_file())
    file_.reset();

  const auto style = style_for(STDERR_FILENO, invocation_.color);
  const bool shown_as_table = stream_format() == Format::table;
  const bool quiet_table = invocation_.quiet && shown_as_table && !report.bare_output;
  std::string complaints = report.bare_output ? report::render_findings(report, style) : "";
  // `run` may write JSON or XML to stderr. That document already holds the error, and extra text would corrupt it.
  const bool is_in_document = stream_ == STDERR_FILENO && !shown_as_table;
  if (report.error && !quiet_table && !is_in_document && !(report.error_is_among_checks && shown_as_table))
    complaints += report::render_error(*report.error, style);

  const auto attempt = [&](const auto& write) {
    try {
      write();
    } catch (const PipeClosed& closed) {
      complaints.clear();
      if (!report.error) report.error = closed.problem();
    } catch (const Error& error) {
      if (report.job_exit_code == 0 && invocation_.output_file) report.job_exit_code = 4;
      complaints += report::render_verdict(report, style) + report::render_error(error.problem(), style);
      if (!report.error) report.error = error.problem();
    }
  };
  // Bare output is for a script to capture, so failing to print it is an error. Print it first, so that the file can
  // record that error.
  const bool stdout_first = report.bare_output.has_value();
  if (stdout_first) attempt([&] { write_stream(report, false); });
  if (file_) attempt([&] { write_file(report); });
  if (!stdout_first) attempt([&] { write_stream(report, false); });
  write_all(STDERR_FILENO, complaints);
  return report.exit_code(invocation_.fail_on == FailOn::warn);
}

}  // namespace gpuinfo::cli
