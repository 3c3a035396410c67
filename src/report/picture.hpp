#pragma once

#include <limits>
#include <variant>

#include "report/record.hpp"

// The data of each kind of picture. text_pictures.cpp draws some kinds for the terminal, and the scripts in page/ draw
// them as SVG.
namespace gpuinfo::report::picture {

// Stands for a value that was not measured.
inline constexpr double missing = std::numeric_limits<double>::quiet_NaN();

struct Axis {
  std::string title{};
  Unit unit = Unit::none;
  bool is_logarithmic = false;
  std::vector<std::string> names{};  // labels of a categorical axis, whose values are indices into them
};

struct Series {
  std::string name{};
  std::vector<double> values{};  // one for each position
};

// A named part of an axis.
struct Span {
  std::string name{};
  double start = 0;
  double end = 0;
  double filled_share = 1;  // below 1 if the span merges several small ones and the gaps between them
};

struct LineChart {
  Axis x{};
  Axis y{};
  std::vector<double> positions{};
  std::vector<Series> lines{};
  std::optional<double> limit{};
  std::vector<Span> phases{};
};

// Reduces the chart to about `most_positions` points. Each line keeps its maximum and minimum in every interval, so no
// peak is lost.
LineChart thinned(LineChart chart, std::size_t most_positions);

// One way to split the memory in use into stacked layers, such as by role or by allocation site.
struct Stacking {
  std::string name{};
  std::vector<Series> layers{};
};

// Each value holds until the next position.
struct MemoryTimeline {
  Axis x{};
  std::vector<double> positions{};
  Series used{};
  std::vector<double> reserved{};  // empty if it is not known
  std::vector<double> failures{};  // the positions at which memory ran out
  std::vector<Stacking> stackings{};
  std::vector<double> event_counts{};  // at each position: a second x axis, on which idle time takes no room
};

enum class CodeOwner : std::uint8_t { user, library, framework };

// The frames follow in depth-first order, a caller before its callees.
struct FlameGraph {
  struct Frame {
    std::string name;
    std::uint32_t depth;
    std::uint64_t bytes;
    CodeOwner owner;
  };
  std::string name{};
  std::vector<Frame> frames{};
};

// The page shows one graph at a time, and lets the reader switch.
struct FlameGraphs {
  std::vector<FlameGraph> graphs{};
};

// Rows of spans: the blocks in segments of memory, or the work in streams. Each row has the full width.
struct Tracks {
  struct Track {
    std::string name;
    double extent;
    std::vector<Span> spans;
    std::string note{};
  };
  Unit unit = Unit::none;
  std::string span_meaning{};  // "in use"; if empty, the rows share one axis
  std::vector<Track> tracks{};
  std::size_t shown_in_terminal = std::numeric_limits<std::size_t>::max();
  std::size_t omitted_count = 0;
  double omitted_extent = 0;
};

// Counts of errors. The scale is logarithmic, so that a single error still shows beside a billion.
struct Histogram {
  Axis x{};
  double start = 0;
  double step = 1;
  std::vector<std::uint64_t> counts{};
};

struct Bars {
  struct Bar {
    std::string name;
    Unit unit;
    std::vector<double> parts;
    std::optional<double> limit{};  // if set, the bar is drawn as a share of this limit
    bool stands_out = false;
  };
  Axis axis{};
  std::vector<std::string> part_names{};
  std::vector<Bar> bars{};
};

// Rates between GPUs, from the row's GPU to the column's GPU.
struct RateMatrix {
  struct Cell {
    double bytes_per_second = missing;
    bool is_through_host = false;
  };
  std::vector<std::string> names{};
  std::vector<std::vector<Cell>> rows{};
  std::vector<double> to_all_at_once{};  // for each row; empty if that was not measured
};

struct SmGrid {
  struct Sm {
    unsigned number;
    std::uint64_t error_count;
  };
  std::vector<Sm> sms{};
  unsigned unreached_count = 0;
};

// One figure over many GPUs. With few GPUs, `points` names them all. With many, it names only the worst outliers, and
// `counts` is a histogram of all.
struct Spread {
  struct Point {
    std::string name;
    double value;
    bool is_outlier;
  };
  Axis x{};
  double least = 0;
  double median = 0;
  double most = 0;
  std::vector<std::uint64_t> counts{};  // in equal bins from the least to the most
  std::vector<Point> points{};
};

// Text whose lines stay as they are, such as a compiler's log.
struct Listing {
  std::vector<std::string> lines{};
};

}  // namespace gpuinfo::report::picture

namespace gpuinfo::report {

struct Picture {
  std::variant<picture::LineChart, picture::MemoryTimeline, picture::FlameGraphs, picture::Tracks, picture::Histogram,
               picture::Bars, picture::RateMatrix, picture::SmGrid, picture::Spread, picture::Listing>
      shape;
};

}  // namespace gpuinfo::report
