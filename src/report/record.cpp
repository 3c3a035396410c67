#include "report/record.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "report/picture.hpp"

namespace gpuinfo::report {
namespace {

std::optional<std::string> owned(std::optional<std::string_view> text) {
  return std::optional<std::string>{text};
}

}  // namespace

Unit unit_of(std::string_view key) {
  if (key.ends_with("flops")) return counts_flops(key) ? Unit::flops : Unit::operations;
  constexpr std::array<std::pair<std::string_view, Unit>, 8> suffixes{{{"bytes_per_second", Unit::bytes_per_second},
                                                                       {"bytes", Unit::bytes},
                                                                       {"seconds", Unit::seconds},
                                                                       {"seconds_per_pair", Unit::seconds},
                                                                       {"celsius", Unit::celsius},
                                                                       {"watts", Unit::watts},
                                                                       {"hertz", Unit::hertz},
                                                                       {"ratio", Unit::ratio}}};
  for (const auto& [suffix, unit] : suffixes) {
    if (key.ends_with(suffix)) return unit;
  }
  return Unit::none;
}

Value::Value(double number) {
  if (std::isfinite(number)) {
    content = number;
  } else {
    content = Unknown{"not a finite number"};
  }
}

std::optional<double> Value::number() const {
  if (const auto* whole = std::get_if<std::int64_t>(&content)) return static_cast<double>(*whole);
  if (const auto* natural = std::get_if<std::uint64_t>(&content)) return static_cast<double>(*natural);
  if (const auto* real = std::get_if<double>(&content)) return *real;
  return std::nullopt;
}

Record::Record() = default;
Record::Record(const Record& other) = default;
Record::Record(Record&& other) noexcept = default;
Record& Record::operator=(const Record& other) = default;
Record& Record::operator=(Record&& other) noexcept = default;
Record::~Record() = default;

Record& Record::add(Key key, Label label, Value value) {
  entries_.push_back({owned(key), owned(label), std::move(value)});
  return *this;
}

Record& Record::add(Key key, Label label, Record section) {
  entries_.push_back({owned(key), owned(label), std::move(section)});
  return *this;
}

Record& Record::add(Key key, Label label, Table table) {
  entries_.push_back({owned(key), owned(label), std::move(table)});
  return *this;
}

Record& Record::add(Key key, Label label, List list) {
  entries_.push_back({owned(key), owned(label), std::move(list)});
  return *this;
}

Record& Record::draw(Label label, Picture picture) {
  entries_.push_back({std::nullopt, owned(label), std::make_shared<const Picture>(std::move(picture))});
  return *this;
}

Record& Record::append(const Record& other, Detail detail) {
  for (const auto& entry : other.entries_) entries_.emplace_back(entry).detail = std::max(entry.detail, detail);
  return *this;
}

Record& Record::shown_at(Detail detail) {
  entries_.back().detail = std::max(entries_.back().detail, detail);
  return *this;
}

Record& Record::with_meter(double share, std::size_t cells) {
  entries_.back().meter = {share, cells};
  return *this;
}

Record& Record::shown_as(std::string text) {
  entries_.back().shown_as = std::move(text);
  return *this;
}

Record& Record::shortenable() {
  entries_.back().shortenable = true;
  return *this;
}

const Picture* Entry::picture() const {
  const auto* shared = std::get_if<std::shared_ptr<const Picture>>(&content);
  return shared != nullptr ? shared->get() : nullptr;
}

}  // namespace gpuinfo::report
