#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/reading.hpp"
#include "core/units.hpp"

namespace gpuinfo::report {

// A key ends in its unit, as in `free_bytes`, and the unit is derived from the key, so the two cannot disagree.
enum class Unit : std::uint8_t {
  none,
  bytes,
  seconds,
  bytes_per_second,
  celsius,
  watts,
  hertz,
  ratio,
  flops,
  operations
};
Unit unit_of(std::string_view key);

struct Value {
  Value(Unknown unknown) : content{std::move(unknown)} {}
  Value(std::string text) : content{std::move(text)} {}
  Value(std::string_view text) : content{std::string{text}} {}
  Value(const char* text) : content{std::string{text}} {}
  Value(std::same_as<bool> auto flag) : content{flag} {}
  Value(std::signed_integral auto number) : content{std::int64_t{number}} {}
  template <std::unsigned_integral Number>
    requires(!std::same_as<Number, bool>)
  Value(Number number) : content{std::uint64_t{number}} {}
  Value(double number);  // JSON has no infinity or NaN, so those become unknown
  Value(Seconds duration) : Value{duration.count()} {}
  template <class T>
  Value(const Reading<T>& reading) : Value{reading ? Value{*reading} : Value{reading.unknown()}} {}

  [[nodiscard]] std::optional<double> number() const;

  std::variant<Unknown, bool, std::int64_t, std::uint64_t, double, std::string> content;
};

struct Entry;
struct Table;

struct List {
  std::vector<Value> values{};
  std::string separator = ", ";
};

struct Picture;

// Where an entry is shown. Each level shows those before it too.
enum class Detail : std::uint8_t {
  summary,  // the terminal
  verbose,  // the terminal with -v
  page,     // HTML
  hidden,   // nowhere for people, but JSON and the metrics still have it
};

constexpr Detail summary_if(bool matters) {
  return matters ? Detail::summary : Detail::verbose;
}

// Scripts find an entry by its key, in JSON and the metrics. People find it by its label.
using Key = std::optional<std::string_view>;
using Label = std::optional<std::string_view>;

// The label of a section, table or picture that is shown without a heading.
inline constexpr std::nullopt_t untitled = std::nullopt;

// Named values in order.
class Record {
 public:
  // Defined where Entry is complete.
  Record();
  Record(const Record& other);
  Record(Record&& other) noexcept;
  Record& operator=(const Record& other);
  Record& operator=(Record&& other) noexcept;
  ~Record();

  Record& add(Key key, Label label, Value value);
  Record& add(Key key, Label label, Record section);
  Record& add(Key key, Label label, Table table);
  Record& add(Key key, Label label, List list);

  // With no label: only for scripts.
  template <class Content>
  Record& add_data(std::string_view key, Content&& content) {
    return add(key, untitled, std::forward<Content>(content)).shown_at(Detail::hidden);
  }

  // With no key: only for people.
  template <class Content>
  Record& show(Label label, Content&& content) {
    return add(std::nullopt, label, std::forward<Content>(content));
  }
  Record& draw(Label label, Picture picture);

  // Copies the entries of `other`, and raises the level of each to at least `detail`.
  Record& append(const Record& other, Detail detail = Detail::summary);

  // These qualify the entry that was added last.
  Record& shown_at(Detail detail);  // never lowers the level
  Record& hidden_if(bool condition) { return condition ? shown_at(Detail::hidden) : *this; }
  Record& shown_if(const auto& condition) { return hidden_if(!condition); }
  Record& shown_as(std::string text);
  Record& shortenable();  // its column is cut short, or dropped, when a table is too wide
  Record& with_meter(double share, std::size_t cells);

  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

struct Table {
  std::vector<Record> rows{};
  std::vector<std::string> identified_by{};  // the keys that tell its rows apart; without them it gives no metrics
  std::string when_empty{};                  // shown if there are no rows
  std::size_t shown_rows = std::numeric_limits<std::size_t>::max();  // JSON has them all
};

// A small bar before a value.
struct Meter {
  double share = 0;
  std::size_t cells = 0;  // its width in a terminal
};

struct Entry {
  [[nodiscard]] bool is_shown_at(Detail level) const { return detail <= level; }
  [[nodiscard]] bool is_field() const {
    return std::holds_alternative<Value>(content) || std::holds_alternative<List>(content);
  }
  [[nodiscard]] const Picture* picture() const;

  std::optional<std::string> key;
  std::optional<std::string> label;  // a value or list that is shown always has one
  std::variant<Value, Record, Table, List, std::shared_ptr<const Picture>> content;
  std::optional<std::string> shown_as{};
  std::optional<Meter> meter{};
  Detail detail = Detail::summary;
  bool shortenable = false;
};

}  // namespace gpuinfo::report
