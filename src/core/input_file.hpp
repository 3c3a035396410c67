#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {

// A file or pipe that the user named ("-" is stdin), read once from its start. Every failure is a UsageError.
class InputFile {
 public:
  // Whether the input may also be the --output file. Allow that only if replacing the file loses nothing.
  enum class IfAlsoOutput : std::uint8_t { refuse, allow };

  InputFile(std::string name, std::uint64_t limit_bytes, IfAlsoOutput if_also_output = IfAlsoOutput::refuse);
  // For a pipe or socket that is already open.
  InputFile(std::string name, FileDescriptor stream, std::uint64_t limit_bytes);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Call this before reading. The size limit and position() then count decompressed bytes.
  void decompress_if_gzip();

  // For a caller that has recognised the file's format, and has a tighter limit for that format.
  void lower_limit(std::uint64_t limit_bytes) { limit_bytes_ = limit_bytes; }

  // A reader counts here what it makes from the file, since a few compressed bytes can describe millions of objects.
  // Throws once that is out of all proportion to the file's size as it is stored.
  void count_made(std::uint64_t bytes) {
    made_bytes_ += bytes;
    if (made_bytes_ > allowed_made_bytes_) refuse_as_inflated();
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t position() const { return read_bytes_ - unread_.size(); }

  // The buffered bytes, at least `at_least` of them unless the file ends first. The view is valid until the next read.
  std::string_view peek(std::size_t at_least = 1) {
    if (unread_.size() < at_least) refill(at_least);
    return unread_;
  }
  void skip(std::size_t bytes) { unread_.remove_prefix(bytes); }

  // The next line with its end (LF, CRLF or CR), or its first `longest` bytes. Empty at the end of the file.
  std::string_view read_line(std::size_t longest);

  std::string read_rest();

  // An error whose message is the quoted file name followed by `what`, such as "is too large".
  [[nodiscard]] UsageError error(std::string_view what, std::string why = {}, std::string remedy = {}) const;

  // Throws if the file is empty, or is of a kind often passed by mistake, such as an archive or UTF-16 text. The
  // message names that kind.
  void refuse_known_wrong_kinds(std::string_view wanted);

 private:
  struct Inflater;

  // These two return 0 only at the end.
  std::size_t read_some(char* bytes, std::size_t most);
  std::size_t inflate_some(char* bytes, std::size_t most);
  void refill(std::size_t at_least);
  void enforce_limit(std::uint64_t bytes) const;
  void note_stored_size(std::uint64_t bytes);
  [[noreturn]] void refuse_as_inflated() const;

  std::string name_;
  std::uint64_t limit_bytes_;
  FileDescriptor file_;
  std::unique_ptr<Inflater> inflater_;
  std::string buffer_;
  std::string_view unread_;
  std::uint64_t read_bytes_ = 0;
  std::uint64_t stored_bytes_ = 0;  // read so far, before decompression
  std::uint64_t made_bytes_ = 0;
  std::uint64_t allowed_made_bytes_ = 0;
  bool ended_ = false;
};

}  // namespace gpuinfo
