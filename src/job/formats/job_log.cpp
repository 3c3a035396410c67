#include "job/formats/job_log.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/cancellation.hpp"
#include "core/command_words.hpp"
#include "core/text.hpp"
#include "job/formats/readers.hpp"
#include "job/model/frames.hpp"

namespace gpuinfo::job::formats {
namespace {

using model::LoggedFailure;
using Library = LoggedFailure::Library;
using Size = std::optional<std::uint64_t>;

constexpr std::size_t longest_log_line = 64 * KiB;
constexpr std::size_t failures_kept = 32;
// A message may be wrapped, or have its figures on lines of their own.
constexpr unsigned most_lines_of_message = 10;
constexpr std::size_t longest_message = 2 * KiB;

struct Wording {
  std::string_view start;
  Library library;
};

constexpr std::array wordings{Wording{"CUDA out of memory", Library::pytorch},
                              Wording{"would exceed allowed memory", Library::pytorch},
                              Wording{"CUDA error: out of memory", Library::pytorch},
                              Wording{"ran out of memory trying to allocate", Library::xla},
                              Wording{"Out of memory while trying to allocate", Library::xla},
                              Wording{"OOM when allocating tensor", Library::xla},
                              Wording{"Out of memory allocating ", Library::cupy},
                              Wording{"out of memory to allocate ", Library::cupy},
                              Wording{"cudaMalloc failed: out of memory", Library::llama_cpp},
                              Wording{"][FAILURE", Library::rmm},
                              Wording{"bad_alloc: out_of_memory", Library::rmm}};

// Without colours, and with each run of blanks as one.
std::string plain_text(std::string_view line) {
  std::string text;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\x1b') {
      while (i + 1 < line.size() && std::isalpha(static_cast<unsigned char>(line[i])) == 0) ++i;
    } else if (std::isspace(static_cast<unsigned char>(line[i])) == 0) {
      text += line[i];
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
  }
  return text;
}

// From the start of "61.50 GiB", "3.00GiB", "1,024 bytes" or "512B".
Size size_at(std::string_view text) {
  std::string digits{text.substr(0, text.find_first_not_of("0123456789.,"))};
  const auto unit = trim(text.substr(digits.size(), 7));
  std::erase(digits, ',');
  double number = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc{} || unit.empty())
    return std::nullopt;
  const auto prefix =
      unit.substr(1).starts_with("iB") ? std::string_view{"KMGTP"}.find(unit.front()) : std::string_view::npos;
  if (prefix == std::string_view::npos && !unit.starts_with('B') && !unit.starts_with("byte")) return std::nullopt;
  return static_cast<std::uint64_t>(std::min(std::ldexp(number, static_cast<int>(10 * (prefix + 1))), 0x1p62));
}

Size size_after(std::string_view text, std::initializer_list<std::string_view> phrases) {
  for (const auto phrase : phrases) {
    if (const auto at = text.find(phrase); at != std::string_view::npos)
      return size_at(text.substr(at + phrase.size()));
  }
  return std::nullopt;
}

Size size_before(std::string_view text, std::initializer_list<std::string_view> phrases) {
  for (const auto phrase : phrases) {
    const auto at = text.find(phrase);
    const auto last_digit = at == std::string_view::npos ? at : text.find_last_of("0123456789", at);
    if (last_digit != std::string_view::npos && at - last_digit <= 7)
      return size_at(text.substr(text.find_last_not_of("0123456789.", last_digit) + 1));
  }
  return std::nullopt;
}

std::optional<int> gpu_in(std::string_view text) {
  for (const std::string_view phrase : {". GPU ", "(GPU ", "(GPU_", "on device ", "device:GPU:"}) {
    const auto at = text.find(phrase);
    const auto rest = at == std::string_view::npos ? "" : text.substr(at + phrase.size());
    if (const auto gpu =
            to_integer<int>(rest.substr(0, std::min<std::size_t>(rest.find_first_not_of("0123456789"), 3))))
      return gpu;
  }
  return std::nullopt;
}

void read_pytorchs_figures(std::string_view text, LoggedFailure& failure) {
  const auto either = [](Size first, Size second) { return first ? first : second; };
  failure.requested_bytes = size_after(text, {"Tried to allocate ", "Requested : "});
  // 2.1 spells it "capacty".
  failure.card_bytes = either(size_after(text, {"total capacity of ", "total capacty of ", "Device limit : "}),
                              size_before(text, {" total capacity;"}));
  failure.free_bytes =
      either(size_after(text, {"of which ", "Free (according to CUDA): "}), size_before(text, {" free;"}));
  failure.live_bytes = either(size_before(text, {" is allocated by PyTorch", " already allocated"}),
                              size_after(text, {"Currently allocated : "}));
  failure.cached_bytes = size_before(text, {" is reserved by PyTorch but", " cached)"});
  if (const auto reserved = size_before(text, {" reserved in total"}); reserved && failure.live_bytes)
    failure.cached_bytes = saturating_subtract(*reserved, *failure.live_bytes);
  failure.process_bytes = size_after(text, {"this process has "});
  failure.limit_bytes = size_before(text, {" allowed;"});
}

void read_figures(std::string_view text, LoggedFailure& failure) {
  failure.gpu = gpu_in(text);
  switch (failure.library) {
    case Library::pytorch: read_pytorchs_figures(text, failure); break;
    case Library::xla: failure.requested_bytes = size_after(text, {"trying to allocate "}); break;
    case Library::cupy:
      failure.requested_bytes = size_after(text, {"memory allocating ", "memory to allocate "});
      failure.live_bytes = size_after(text, {"allocated so far: "});
      failure.limit_bytes = size_after(text, {"limit set to: "});
      break;
    case Library::llama_cpp:
      failure.requested_bytes = size_after(text, {"allocating "});
      failure.is_of_cache = contains(lower_case(text), "kv cache");
      break;
    case Library::rmm:
      failure.requested_bytes = size_after(text, {"[Upstream ", "failed to allocate "});
      failure.exceeds_pool = contains(lower_case(text), "maximum pool size exceeded");
      break;
  }
}

class MessageFinder {
 public:
  void take(std::string_view line) {
    ++line_number_;
    const auto* wording = may_tell_of_failure(line) ? find_wording(line) : nullptr;
    if (wording != nullptr) {
      end_message();
      open_ = LoggedFailure{.library = wording->library, .line_number = line_number_};
      // A traceback that lies far back is of something else.
      if (line_number_ - last_frame_line_ <= most_lines_of_message) open_->frame = frame_;
      if (open_->frame) open_->source_line = source_line_;
      const auto start = line.find(wording->start);
      message_ = plain_text(line.substr(saturating_subtract(start, 200), longest_message));
    } else if (open_ && line_number_ - open_->line_number < most_lines_of_message &&
               message_.size() < longest_message) {
      message_ = plain_text(message_.append(line.substr(0, longest_message)));
    }
    follow_traceback(line);
  }

  model::JobLog finish() && {
    end_message();
    return std::move(log_);
  }

 private:
  static bool may_tell_of_failure(std::string_view line) {
    return model::contains_any(line, {"memory", "OOM", "FAILURE"});
  }

  // XLA words the host's failures alike.
  static const Wording* find_wording(std::string_view line) {
    const auto* found = std::ranges::find_if(wordings, [&](const Wording& each) { return contains(line, each.start); });
    const bool is_of_host = model::contains_any(line, {"host_bfc", "(mklcpu)", "device:CPU:", "by allocator cpu"});
    const bool lacks_stream = found != wordings.end() && found->start == "][FAILURE" && !contains(line, "[Stream ");
    return found != wordings.end() && !is_of_host && !lacks_stream ? found : nullptr;
  }

  // Python writes `File "train.py", line 31, in <module>`, and then the line itself.
  void follow_traceback(std::string_view line) {
    constexpr std::string_view start = "File \"";
    constexpr std::string_view middle = "\", line ";
    if (contains(line, "Traceback (most recent call last)")) frame_.reset();
    const auto at = line.find(start);
    const auto end = at == std::string_view::npos ? at : line.find(middle, at);
    const bool awaited_source = std::exchange(awaits_source_, false);
    if (end == std::string_view::npos) {
      // Whatever stood before "File", such as a rank or a time, stands before this line too.
      if (awaited_source && line.substr(std::min(prefix_length_, line.size())).starts_with("  "))
        source_line_ = code_without_secrets(trim(plain_text(line.substr(prefix_length_, longest_message))));
      return;
    }
    last_frame_line_ = line_number_;
    const auto rest = plain_text(line.substr(end + middle.size(), longest_message));
    const auto function = rest.find(", in ");
    model::Frame frame{
        std::string{line.substr(at + start.size(), end - at - start.size()).substr(0, longest_message)},
        to_integer(trim(std::string_view{rest}.substr(0, function))).value_or(0),
        function == std::string::npos ? "" : std::string{trim(std::string_view{rest}.substr(function + 5))}};
    if (model::origin_of(frame) != model::Origin::user || frame.line == 0) return;
    frame_ = std::move(frame);
    source_line_.clear();
    prefix_length_ = at;
    awaits_source_ = true;
  }

  void end_message() {
    auto failure = std::exchange(open_, std::nullopt);
    if (!failure) return;
    read_figures(message_, *failure);
    auto& all = log_.failures;
    // XLA first logs a failure, with a rounded size, and then raises it.
    if (failure->library == Library::xla && !all.empty() && all.back().library == Library::xla) {
      const auto earlier = all.back().requested_bytes.value_or(0);
      if (std::abs(ratio(failure->requested_bytes.value_or(earlier), earlier) - 1) < 0.01) {
        if (!failure->gpu) failure->gpu = all.back().gpu;
        if (!failure->requested_bytes) failure->requested_bytes = earlier;
        all.back() = *std::move(failure);
        return;
      }
    }
    if (all.size() == failures_kept) all.erase(all.begin() + (failures_kept / 2));
    all.push_back(*std::move(failure));
    ++log_.failure_count;
  }

  model::JobLog log_;
  std::uint64_t line_number_ = 0;
  std::optional<LoggedFailure> open_;
  std::string message_;
  std::optional<model::Frame> frame_;
  std::string source_line_;
  std::uint64_t last_frame_line_ = 0;
  std::size_t prefix_length_ = 0;
  bool awaits_source_ = false;
};

}  // namespace

model::JobLog read_job_log(InputFile& file) {
  const auto why_not = why_no_recording(file.peek(256).substr(0, 256));
  file.lower_limit(GiB);
  MessageFinder reader;
  for (auto line = file.read_line(longest_log_line); !line.empty(); line = file.read_line(longest_log_line)) {
    cancellation_point("reading the log");
    file.count_made(8);  // so that a small compressed file cannot take long
    reader.take(line);
  }
  auto log = std::move(reader).finish();
  if (!log.failures.empty()) return log;
  throw file.error("is neither a recording of GPU memory nor a log of running out of it",
                   why_not + " It has no out-of-memory message of PyTorch, XLA, TensorFlow, CuPy, llama.cpp or RMM.",
                   "Run the job under gpuinfo: gpuinfo run -- COMMAND");
}

}  // namespace gpuinfo::job::formats
