#include "cli/views/peer.hpp"

#include "cli/views/node.hpp"

namespace gpuinfo::cli {
namespace {

Record direction_row(const peer::Direction& direction, const std::vector<node::Gpu>& gpus) {
  const auto rate = direction.copy_rate();
  const auto unknown = first_unknown(rate, direction.peak_bytes_per_second);
  auto bad_words = direction.all_at_once.data.bad;
  for (const auto& transfers : direction.by_method) bad_words += transfers.data.bad;

  Record row;
  row.add_data("from", index_of(gpus[direction.from]))
      .add_data("to", index_of(gpus[direction.to]))
      .add_data("direct", direction.direct)
      .add_data("path", direction.connection.name())
      .add_data("buffer_bytes", direction.bytes)
      .add_data("bytes_per_second", rate)
      .add_data("peak_ratio", unknown ? *unknown : Reading{*rate / *direction.peak_bytes_per_second})
      .add_data("noise_ratio", direction.by(peer::Method::copy_engine).noise_ratio())
      .add_data("bad_words", bad_words);
  // A single transfer verifies the data, but is too few to give a rate.
  for (const auto& [key, method] : {std::pair{"kernel_read_bytes_per_second", peer::Method::kernel_reads},
                                    {"kernel_write_bytes_per_second", peer::Method::kernel_writes}}) {
    if (direction.by(method).seconds.size() > 1)
      row.add_data(key, direction.by(method).bytes_per_second(direction.bytes));
  }
  if (direction.disturbed) row.add_data("disturbances", List{{"another process"}});
  return row;
}

Picture rate_matrix(const peer::Result& result, const std::vector<node::Gpu>& gpus) {
  picture::RateMatrix matrix;
  for (const auto& gpu : gpus) {
    matrix.names.push_back(title_of(gpu));
    matrix.rows.emplace_back(gpus.size());
  }
  for (const auto& direction : result.directions)
    matrix.rows[direction.from][direction.to] = {direction.copy_rate().value_or(picture::missing), !direction.direct};
  for (std::size_t from = 0; from < result.members.size(); ++from) {
    if (const auto& rate = result.members[from].all_at_once_bytes_per_second) {
      matrix.to_all_at_once.resize(gpus.size(), picture::missing);
      matrix.to_all_at_once[from] = *rate;
    }
  }
  return {matrix};
}

}  // namespace

Record peer_fields(const peer::Result& result, const std::vector<node::Gpu>& gpus) {
  Table directions{.identified_by = {"from", "to"}};
  for (const auto& direction : result.directions) directions.rows.push_back(direction_row(direction, gpus));
  Table all_at_once{.identified_by = {"from"}};
  for (std::size_t i = 0; i < result.members.size(); ++i) {
    if (const auto& rate = result.members[i].all_at_once_bytes_per_second)
      all_at_once.rows.push_back(Record{}.add_data("from", index_of(gpus[i])).add_data("bytes_per_second", rate));
  }
  auto fields = Record{}.add_data("peer_copies", directions).add_data("peer_all_at_once", all_at_once);
  if (!directions.rows.empty()) fields.draw("Copies between GPUs", rate_matrix(result, gpus));
  return fields;
}

}  // namespace gpuinfo::cli
