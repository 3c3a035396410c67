#include "job/formats/pickle.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <fmt/format.h>

#include "core/units.hpp"

namespace gpuinfo::job::formats::pickle {
namespace {

constexpr std::size_t chunk_objects = 1U << 16U;
constexpr std::size_t most_objects = (1U << Object::index_bits) - 1;

// No name or path in a snapshot is longer. The rest of a longer text is skipped.
constexpr std::size_t longest_text = 2048;

enum class Opcode : std::uint8_t {
  mark = '(',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  none = 'N',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  binfloat = 'G',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  binbytes = 'B',
  short_binbytes = 'C',
  append = 'a',
  appends = 'e',
  dict = 'd',
  empty_dict = '}',
  list = 'l',
  empty_list = ']',
  tuple = 't',
  empty_tuple = ')',
  setitem = 's',
  setitems = 'u',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  proto = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

constexpr std::array<std::pair<std::uint8_t, std::string_view>, 15> opcodes_that_run_code{{{'c', "GLOBAL"},
                                                                                           {0x93, "STACK_GLOBAL"},
                                                                                           {'R', "REDUCE"},
                                                                                           {'b', "BUILD"},
                                                                                           {'i', "INST"},
                                                                                           {'o', "OBJ"},
                                                                                           {0x81, "NEWOBJ"},
                                                                                           {0x92, "NEWOBJ_EX"},
                                                                                           {0x82, "EXT1"},
                                                                                           {0x83, "EXT2"},
                                                                                           {0x84, "EXT4"},
                                                                                           {'P', "PERSID"},
                                                                                           {'Q', "BINPERSID"},
                                                                                           {0x97, "NEXT_BUFFER"},
                                                                                           {0x98, "READONLY_BUFFER"}}};

}  // namespace

class Machine {
 public:
  Machine(InputFile& file, Document& document) : file_{file}, document_{document} {}

  Object run() {
    // An opcode adds at most one entry to the stack, which grows by copying, or to the memo.
    while (step(static_cast<Opcode>(number(1)))) file_.count_made(3 * sizeof(Object));
    if (stack_.size() != 1 || !marks_.empty()) throw damaged("It ends with unfinished objects.");
    return stack_.back();
  }

 private:
  bool step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case stop: return false;
      case proto: require_protocol(number(1)); break;
      case frame: number(8); break;
      case mark: open_mark(); break;
      case pop: stack_.resize(top_items(1)); break;
      case pop_mark: stack_.resize(close_mark()); break;
      case dup: stack_.push_back(top()); break;

      case none: stack_.emplace_back(); break;
      case newfalse: push_integer(0); break;
      case newtrue: push_integer(1); break;
      case binint1: push_integer(number(1)); break;
      case binint2: push_integer(number(2)); break;
      case binint: push_signed(4); break;
      case long1: push_signed(number(1)); break;
      case long4: push_signed(number(4)); break;
      case binfloat:
        skip(8);
        stack_.emplace_back();
        break;

      case short_binunicode:
      case short_binstring:
      case short_binbytes: push_text(number(1)); break;
      case binunicode:
      case binstring:
      case binbytes: push_text(number(4)); break;
      case binunicode8:
      case binbytes8:
      case bytearray8: push_text(number(8)); break;

      case empty_list:
      case empty_tuple:
      case empty_set: build(Kind::list, stack_.size()); break;
      case empty_dict: build(Kind::dictionary, stack_.size()); break;
      case tuple1: build(Kind::list, top_items(1)); break;
      case tuple2: build(Kind::list, top_items(2)); break;
      case tuple3: build(Kind::list, top_items(3)); break;
      case tuple:
      case list:
      case frozenset: build(Kind::list, close_mark()); break;
      case dict: build(Kind::dictionary, close_mark()); break;
      case append: extend_below(Kind::list, top_items(1)); break;
      case appends:
      case additems: extend_below(Kind::list, close_mark()); break;
      case setitem: extend_below(Kind::dictionary, top_items(2)); break;
      case setitems: extend_below(Kind::dictionary, close_mark()); break;

      case memoize: memo_.push_back(top()); break;
      case binput: remember(number(1)); break;
      case long_binput: remember(number(4)); break;
      case binget: recall(number(1)); break;
      case long_binget: recall(number(4)); break;
      default: refuse(static_cast<std::uint8_t>(opcode));
    }
    return true;
  }

  [[nodiscard]] UsageError damaged(std::string why) const {
    return file_.error(fmt::format("is damaged near byte {}", file_.position()), std::move(why));
  }

  [[nodiscard]] UsageError cut_short() const {
    return file_.error("is cut short", "It ends in the middle of the pickle.",
                       "The job may have been killed while writing it, or the copy is incomplete.");
  }

  [[noreturn]] void refuse(std::uint8_t opcode) const {
    for (const auto& [code, name] : opcodes_that_run_code) {
      if (code != opcode) continue;
      throw file_.error(
          "is not a memory snapshot",
          fmt::format(
              "It has the pickle opcode {}, which imports or calls code, as model checkpoints do. Nothing was run.",
              name));
    }
    throw damaged(fmt::format("{:#04x} is not an opcode of pickle protocols 2 to 5.", opcode));
  }

  void require_protocol(std::uint64_t protocol) const {
    if (protocol < 2 || protocol > 5)
      throw file_.error(fmt::format("has pickle protocol {}", protocol), "Protocols 2 to 5 can be read.");
  }

  std::string_view take(std::size_t bytes) {
    const auto taken = file_.peek(bytes).substr(0, bytes);
    if (taken.size() < bytes) throw cut_short();
    file_.skip(bytes);
    return taken;
  }

  // A length in the file may be corrupt, so skip in chunks and allocate nothing for it.
  void skip(std::uint64_t bytes) {
    while (bytes > 0) bytes -= take(std::min<std::uint64_t>(bytes, chunk_objects)).size();
  }

  std::uint64_t number(std::size_t bytes) {
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  template <class Table>
  void push_last_of(const Table& table, Kind kind) {
    if (table.size() > most_objects)
      throw file_.error("has too many objects", fmt::format("The limit is {} of each kind.", most_objects));
    stack_.emplace_back(kind, table.size() - 1);
  }

  void push_integer(std::uint64_t value) {
    if (value <= most_objects) {
      stack_.emplace_back(Kind::small_integer, value);
      return;
    }
    document_.integers_.push_back(value);
    push_last_of(document_.integers_, Kind::integer);
  }

  // Negative numbers are kept in two's complement. A ninth byte of zero only says that the number is not negative.
  void push_signed(std::uint64_t bytes) {
    const auto low_bytes = std::min<std::size_t>(bytes, 8);
    auto value = bytes == 0 ? 0 : number(low_bytes);
    if (bytes > 0 && bytes < 8 && (value >> ((8 * bytes) - 1)) != 0) value |= ~std::uint64_t{0} << (8 * bytes);
    const bool fits = bytes <= 8 || (number(1) == 0 && bytes == 9);
    skip(bytes > 9 ? bytes - 9 : 0);
    if (fits) {
      push_integer(value);
    } else {
      stack_.emplace_back();
    }
  }

  void push_text(std::uint64_t bytes) {
    const auto& kept = document_.texts_.emplace_back(take(std::min<std::uint64_t>(bytes, longest_text)));
    file_.count_made(sizeof(std::string));
    skip(bytes - kept.size());
    push_last_of(document_.texts_, Kind::text);
  }

  // The stack index at which the top `count` items start.
  [[nodiscard]] std::size_t top_items(std::size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) throw damaged("An opcode lacks its operands.");
    return stack_.size() - count;
  }
  [[nodiscard]] Object top() const { return stack_[top_items(1)]; }

  void require_depth(std::size_t depth) const {
    if (depth > max_nesting)
      throw file_.error("is nested too deeply", fmt::format("The limit is {} levels.", max_nesting));
  }
  void open_mark() {
    marks_.push_back(stack_.size());
    require_depth(marks_.size());
  }
  std::size_t close_mark() {
    if (marks_.empty()) throw damaged("A mark is missing.");
    const auto start = marks_.back();
    marks_.pop_back();
    return start;
  }

  void remember(std::uint64_t slot) {
    if (slot > file_.position()) throw damaged("A memo index is too large for the file.");
    file_.count_made(sizeof(Object) * saturating_subtract(slot, memo_.size()));
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = top();
  }
  void recall(std::uint64_t slot) {
    if (slot >= memo_.size()) throw damaged("It refers to an object that it has not defined.");
    stack_.push_back(memo_[slot]);
  }

  Object* room_for(std::size_t count) {
    auto& chunks = document_.chunks_;
    if (chunks.empty() || chunks.back().capacity() - chunks.back().size() < count)
      chunks.emplace_back().reserve(std::max(count, chunk_objects));
    chunks.back().resize(chunks.back().size() + count);
    return &chunks.back()[chunks.back().size() - count];
  }

  // Moves the stack's items from `start` on into a container. Most containers are filled once, and get an exact fit.
  // One that is appended to again grows by doubling.
  void fill(Document::Container& container, Kind kind, std::size_t start) {
    const auto added = std::span{stack_}.subspan(start);
    if (added.empty()) return;
    const auto size = container.size + added.size();
    if (kind == Kind::dictionary && size % 2 != 0) throw damaged("A key has no value.");
    if (size > most_objects)
      throw file_.error("has too many objects", fmt::format("The limit is {} in one list.", most_objects));
    if (!container.roomy || size > std::bit_ceil(container.size)) {
      container.roomy = container.size > 0;
      const auto* old = std::exchange(container.items, room_for(container.roomy ? std::bit_ceil(size) : size));
      std::copy_n(old, container.size, container.items);
    }
    for (const auto item : added) {
      container.items[container.size++] = item;
      if (!item.is_container()) continue;
      const std::size_t depth = document_.containers_[item.index()].depth + 1U;
      require_depth(depth);
      container.depth = std::max(container.depth, static_cast<std::uint8_t>(depth));
    }
    document_.item_count_ += added.size();
    stack_.resize(start);
  }

  void build(Kind kind, std::size_t start) {
    file_.count_made(sizeof(Document::Container));
    fill(document_.containers_.emplace_back(), kind, start);
    push_last_of(document_.containers_, kind);
  }

  void extend_below(Kind kind, std::size_t start) {
    if (start <= (marks_.empty() ? 0 : marks_.back()) || stack_[start - 1].kind() != kind)
      throw damaged("Items are added to an object of the wrong type.");
    fill(document_.containers_[stack_[start - 1].index()], kind, start);
  }

  InputFile& file_;
  Document& document_;
  std::vector<Object> stack_;
  std::vector<std::size_t> marks_;
  std::deque<Object> memo_;
};

Document::Document(InputFile& file) {
  root_ = Machine{file, *this}.run();
}

}  // namespace gpuinfo::job::formats::pickle
