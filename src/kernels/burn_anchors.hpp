#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/burn_tensor.hpp"

// What the host computes for a round: each thread's anchor (see Answer::anchor), and the number of operations.
namespace gpuinfo::kernels {

using Anchors = std::array<std::uint64_t, burn_threads>;

// Calls `function` with the unit's struct from burn_scalar.hpp. Shuffles, atomics and the tensor cores have no such
// struct, and must not be passed.
template <class Function>
auto with_arithmetic(Unit unit, const Function& function) {
  switch (unit) {
    case Unit::fp32: return function(Fp32Unit{});
    case Unit::fp64: return function(Fp64Unit{});
    case Unit::fp16: return function(Fp16Unit{});
    case Unit::integer: return function(IntegerUnit{});
    case Unit::special: return function(SpecialUnit{});
    default: return function(ConvertUnit{});
  }
}

inline Anchors shuffle_anchors(std::uint64_t key) {
  Anchors anchors{};
  for (unsigned thread = 0; thread < burn_threads; ++thread) {
    for (unsigned i = 0; i < shuffles_per_step; ++i) {
      const auto source = shuffle_source(thread % 32, i, shuffle_distance({key, thread, 0}, i));
      anchors[thread] += StepData{key, (thread / 32 * 32) + source, 0}[i];
    }
  }
  return anchors;
}

inline Anchors atomic_anchors(std::uint64_t key) {
  struct Cell {
    std::uint32_t added, toggled, most;
  };
  std::array<Cell, burn_threads> cells{};
  for (unsigned thread = 0; thread < burn_threads; ++thread) {
    const StepData data{key, thread, 0};
    for (unsigned i = 0; i < atomics_per_step; ++i) {
      auto& cell = cells[atomic_cell(data, i)];
      cell = {cell.added + data[i], cell.toggled ^ data[i], std::max(cell.most, data[i])};
    }
  }
  Anchors anchors{};
  std::ranges::transform(cells, anchors.begin(), [](const Cell& cell) {
    return sum_of_cells(cell.added, cell.toggled, cell.most, cell.added);
  });
  return anchors;
}

// An accumulator never changes its exponent, so its bits are linear in the products. The host can therefore add up a
// thread's columns first, and multiply once for each row.
inline Anchors tensor_anchors(TensorPath path, Unit unit, std::uint64_t key) {
  const TensorData data{unit, key};
  const unsigned depth = slice_depth(unit);
  const unsigned slices = chain_slices(path, unit);
  const unsigned length = slices * depth;
  const auto add_line = [&](std::vector<std::int64_t>& sums, unsigned line) {
    sums.resize(length);
    // The slices are the inner loop, so that the compiler hoists the division in whole().
    for (unsigned k = 0; k < depth; ++k) {
      for (unsigned slice = 0; slice < slices; ++slice) sums[(k * slices) + slice] += data.whole(line, slice, k);
    }
  };
  std::vector<std::vector<std::int64_t>> rows(tensor_rows);
  for (unsigned row = 0; row < tensor_rows; ++row) add_line(rows[row], row);
  std::vector<std::vector<std::int64_t>> sums_by_first_column(tensor_columns(path));

  Anchors anchors{};
  for (unsigned thread = 0; thread < burn_threads; ++thread) {
    auto& columns = sums_by_first_column[column_of(path, thread, 0)];
    for (unsigned i = 0, count = columns.empty() ? columns_per_thread(path) : 0; i < count; ++i)
      add_line(columns, tensor_rows + column_of(path, thread, i));
    for (unsigned i = 0; i < rows_per_thread(path); ++i) {
      const auto row = row_of(path, thread, i);
      std::int64_t products = 0;
      for (unsigned k = 0; k < length; ++k) products += rows[row][k] * columns[k];
      anchors[thread] +=
          (columns_per_thread(path) * data.first_accumulator(row)) +
          (static_cast<std::uint64_t>(data.starts_negative(row) ? -products : products) << lowest_kept_bit(unit));
    }
    if (unit != Unit::tensor_fp64) anchors[thread] = static_cast<std::uint32_t>(anchors[thread]);
  }
  return anchors;
}

inline Anchors anchors_of(TensorPath path, Unit unit, std::uint64_t key) {
  if (is_tensor(unit)) return tensor_anchors(path, unit, key);
  if (unit == Unit::shuffle) return shuffle_anchors(key);
  if (unit == Unit::atomic) return atomic_anchors(key);
  return with_arithmetic(unit, [key]<class Arithmetic>(Arithmetic) {
    Anchors anchors{};
    for (unsigned thread = 0; thread < burn_threads; ++thread)
      anchors[thread] = arithmetic_step<Arithmetic>({key, thread, 0}, 0, false).exact;
    return anchors;
  });
}

// The operations in one step of one block. A multiply-add counts as two. Making operands and adding up results do not
// count.
inline double operations_per_step(TensorPath path, Unit unit) {
  if (is_tensor(unit)) return 2.0 * tensor_rows * tensor_columns(path) * chain_slices(path, unit) * slice_depth(unit);
  if (unit == Unit::shuffle) return burn_threads * shuffles_per_step;
  if (unit == Unit::atomic) return burn_threads * atomics_per_step * 4;
  return with_arithmetic(unit, []<class Arithmetic>(Arithmetic) {
    return Arithmetic::operations_each * burn_threads * Arithmetic::side * Arithmetic::side;
  });
}

}  // namespace gpuinfo::kernels
