// Finds the reports that the user named, and parses them on several cores while it reads on.

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <future>
#include <thread>

#include <fmt/format.h>

#include "compare/split_reports.hpp"
#include "core/output_file.hpp"
#include "core/text.hpp"

namespace gpuinfo::compare {
namespace {

constexpr std::uint64_t largest_file_bytes = 1024 * GiB;
constexpr std::size_t batch_bytes = 2 * MiB;

class Parsers {
 public:
  explicit Parsers(std::vector<SavedReport>& reports) : reports_{reports} {}

  void add(Document document) {
    waiting_bytes_ += document.text.size();
    waiting_.push_back(std::move(document));
    if (waiting_bytes_ >= batch_bytes) start_batch();
  }

  void finish() {
    start_batch();
    while (!running_.empty()) collect_oldest();
  }

 private:
  static std::vector<SavedReport> parse_all(const std::vector<Document>& documents) {
    std::vector<SavedReport> reports;
    for (const auto& [text, origin] : documents) {
      try {
        reports.push_back(parse_report(text));
      } catch (const UsageError& error) {
        throw unreadable(origin, error.problem().what, error.problem().remedy);
      }
    }
    return reports;
  }

  void start_batch() {
    if (running_.size() > std::min(std::thread::hardware_concurrency(), 8U)) collect_oldest();
    running_.push_back(
        std::async(std::launch::async, [documents = std::exchange(waiting_, {})] { return parse_all(documents); }));
    waiting_bytes_ = 0;
  }

  void collect_oldest() {
    std::ranges::move(running_.front().get(), std::back_inserter(reports_));
    running_.pop_front();
  }

  std::vector<SavedReport>& reports_;
  std::vector<Document> waiting_;
  std::size_t waiting_bytes_ = 0;
  std::deque<std::future<std::vector<SavedReport>>> running_;
};

std::vector<std::string> files_of(const std::string& name, std::vector<std::string>& skipped) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(name, error)) return {name};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry{name, error}; !error && entry != fs::recursive_directory_iterator{};
       entry.increment(error)) {
    const auto plain = entry->path().extension() == ".gz" ? entry->path().stem() : entry->path();
    const auto extension = lower_case(plain.extension().string());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (extension == ".json" || extension == ".jsonl") {
      files.push_back(entry->path());
    } else if (std::error_code ignored; !entry->is_directory(ignored) || entry->is_symlink(ignored)) {
      skipped.push_back(entry->path());
    }
  }
  if (error) throw UsageError{fmt::format("The folder \"{}\" cannot be read.", name), error.message() + "."};
  if (files.empty()) throw UsageError{fmt::format("The folder \"{}\" has no .json or .jsonl file.", name)};
  std::ranges::sort(files);
  return files;
}

bool is_summary(const SavedReport& report) {
  return report.command == "compare";
}

// A glob such as *.json also matches compare's own output file, which is skipped. Either the shell has just emptied
// that file for stdout, or --output names it and it holds only earlier summaries.
bool is_own_output(const std::string& name) {
  struct stat file{};
  struct stat out{};
  if (stat(name.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return false;
  if (fstat(STDOUT_FILENO, &out) == 0 && is_same_file(file, out) && file.st_size == 0) return true;
  if (!is_reserved_for_report(file)) return false;
  InputFile input{name, largest_file_bytes, InputFile::IfAlsoOutput::allow};
  StrayText stray;
  bool only_summaries = true;
  split_reports(
      input, [&](const Document& each) { only_summaries = only_summaries && is_summary(parse_report(each.text)); },
      stray);
  return only_summaries;
}

}  // namespace

Collection read_reports(const std::vector<std::string>& names) {
  Collection collection;
  auto& reports = collection.reports;
  Parsers parsers{reports};
  for (const auto& given : names) {
    for (const auto& name : files_of(given, collection.skipped_files)) {
      if (is_own_output(name)) continue;
      InputFile file{name, largest_file_bytes};
      file.decompress_if_gzip();
      if (file.peek().starts_with('\x80')) {
        throw file.error("is not a JSON report", "It is a pickle, as a PyTorch memory snapshot is.",
                         "Compare two snapshots with gpuinfo snapshot AFTER --baseline BEFORE.");
      }
      file.refuse_known_wrong_kinds("a JSON report");
      split_reports(
          file,
          [&](Document document) {
            file.count_made(sizeof(SavedReport));
            parsers.add(std::move(document));
          },
          collection.stray);
    }
  }
  parsers.finish();
  std::ranges::sort(collection.skipped_files);
  if (reports.empty())
    throw UsageError{"There is no report to compare.", "The only input file is also the output file."};
  if (!std::ranges::all_of(reports, is_summary)) std::erase_if(reports, is_summary);

  // Reports of 0.1.0 have their time only as text, so sort by that unless every report has unix_time.
  const bool finely_timed =
      std::ranges::all_of(reports, [](const SavedReport& report) { return report.unix_time > 0; });
  std::ranges::stable_sort(reports, {}, [&](const SavedReport& report) {
    return std::pair{finely_timed ? report.unix_time : 0, std::string_view{report.time}};
  });
  return collection;
}

}  // namespace gpuinfo::compare
