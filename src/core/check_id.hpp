#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Each check is declared once, in core/checks. Its id, --skip's choices and the tables of docs/checks.md all come from
// that declaration.
namespace gpuinfo {
namespace checks {

// The table of docs/checks.md that lists a check. Each has one header in core/checks.
enum class Section : std::uint8_t {
  any_command,
  health,
  load,
  doctor,
  memtest,
  stream,
  bench,
  burn,
  peer,
  others,
  job,
  compare
};

struct Descriptor {
  std::string_view id;  // scripts depend on it, so it never changes
  Section section;
  // Starts the message "... was not checked", which -q and Slurm show without the id. By default it is the id.
  std::string_view subject = id;
  std::string_view rule;  // this and the remedy are Markdown, for the docs
  std::string_view remedy{};
  bool remedy_needs_owner = false;  // it takes root or physical access, so a renter has to tell the provider
  // --skip refuses the checks that say whether the run itself can be trusted, and those of other commands.
  bool skippable = false;
};

}  // namespace checks

// A declared check. It holds an index and no pointer, so that a worker can send it to its parent.
class CheckId {
 public:
  CheckId() = default;  // for process/wire.hpp to decode into
  explicit CheckId(const checks::Descriptor& descriptor);

  [[nodiscard]] const checks::Descriptor& descriptor() const;
  [[nodiscard]] std::string_view text() const { return descriptor().id; }
  bool operator==(const CheckId&) const = default;

  static auto with_members(auto& self, const auto& use) { return use(self.index_); }

 private:
  std::uint16_t index_ = UINT16_MAX;
};

namespace checks {

// A check with the same rule and remedy as `sibling`.
CheckId declare_like(CheckId sibling, std::string_view id, std::string_view subject);
inline CheckId declare_like(CheckId sibling, std::string_view id) {
  return declare_like(sibling, id, id);
}

// By section, and within one in the order of declaration.
std::vector<Descriptor> all();

}  // namespace checks
}  // namespace gpuinfo
