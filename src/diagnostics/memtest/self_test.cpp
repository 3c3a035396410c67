#include "diagnostics/memtest/self_test.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "diagnostics/memtest/gpu_memory.hpp"
#include "gpu/native.hpp"
#include "gpu/virtual_memory.hpp"

namespace gpuinfo::memtest {
namespace {

using kernels::Action;

constexpr std::uint64_t two_to_the_32 = std::uint64_t{1} << 32U;

// A self-test's message is what it did, followed by what came of that. Both are whole sentences.
Check passed(CheckId id, const std::string& injection, const std::string& outcome) {
  return {id, CheckStatus::pass, fmt::format("{} {}", injection, outcome)};
}

Check failed(CheckId id, const std::string& injection, const std::string& found) {
  return {id, CheckStatus::fail,
          fmt::format("{} It did not find exactly the errors that it injected, but {}.", injection, found),
          "Run gpuinfo memtest. If it finds errors, the memory is faulty. If it passes, do not trust that pass."};
}

WordRange all_of(const TestedMemory& memory) {
  return {0, memory.word_count()};
}

// Flips on both sides of every boundary (seam) at which an index calculation could go wrong.
std::vector<Flip> flips_at_seams(const GpuMemory& memory) {
  const auto words = memory.word_count();
  std::set<std::uint64_t> seams{
      0, words, kernels::tile_words, round_down(words, kernels::tile_words), two_to_the_32 / word_bytes, two_to_the_32};
  const auto add_every = [&](std::uint64_t step, std::uint64_t first) {
    for (auto seam = first; seam < words && seam < 512 * step; seam += step) seams.insert(seam);
  };
  add_every(memory.words_per_launch(), 0);
  // The pool starts the buffer in the unused end of a page that it already had, and maps new extents from the next page
  // on.
  const auto start = address_of(memory.data());
  add_every(largest_extent / word_bytes, (round_up(start, usual_page_bytes) - start) / word_bytes);
  std::set<std::uint64_t> chosen;
  for (const auto seam : seams) chosen.insert({seam - 1, seam});
  std::vector<Flip> flips;
  for (const auto word : chosen) {
    if (word < words) flips.push_back({word, std::uint64_t{1} << (flips.size() % 64)});
  }
  return flips;
}

Check find_flips(GpuMemory& memory, std::uint64_t key, std::uint64_t& injected) {
  const auto flips = flips_at_seams(memory);
  const auto reach = memory.word_count() > two_to_the_32                ? ", and at 2^32 bytes and 2^32 words"
                     : memory.word_count() > two_to_the_32 / word_bytes ? ", and at 2^32 bytes"
                                                                        : "";
  const auto injection = fmt::format("The self-test flipped {} bits, at the buffer's ends and internal boundaries{}.",
                                     flips.size(), reach);
  const kernels::Pattern pattern{.key = key, .group_shift = 2};
  for (const kernels::Sweep& sweep : {kernels::Sweep{Action::verify, pattern, kernels::Order::scattered},
                                      kernels::Sweep{Action::invert, pattern, kernels::Order::descending},
                                      kernels::Sweep{Action::half_step, pattern, kernels::Order::ascending, 1}}) {
    memory.sweep({Action::write, pattern}, all_of(memory), 0);
    for (const auto& flip : flips) memory.flip(flip);
    injected += flips.size();
    const auto findings = memory.sweep(sweep, all_of(memory), 0);
    std::vector<Flip> found;
    found.reserve(findings.mismatches.size());
    for (const auto& each : findings.mismatches) found.push_back({each.word, each.expected ^ each.actual});
    std::ranges::sort(found);
    if (found != flips || findings.bad_words != flips.size() || findings.verified_words != memory.word_count()) {
      return failed(checks::selftest_flips, injection,
                    fmt::format("{} in {} words", format_count(findings.bad_words, "error"), findings.verified_words));
    }
  }
  return passed(checks::selftest_flips, injection, "Each was reported with its exact offset and mask.");
}

Check count_flood(GpuMemory& memory, std::uint64_t key) {
  const auto words = memory.word_count();
  memory.sweep({Action::write, {.key = key}}, all_of(memory), 0);
  const Stopwatch stopwatch;
  const auto findings = memory.sweep({Action::verify, {.key = key, .inverted = true}}, all_of(memory), 0);
  std::uint64_t in_regions = 0;
  for (const auto count : findings.by_region) in_regions += count;
  const bool exact = findings.bad_words == words && in_regions == words &&
                     std::ranges::all_of(findings.by_bit, [&](std::uint64_t count) { return count == words; });
  const auto injection = fmt::format("The self-test made all {} words wrong.", words);
  if (!exact) return failed(checks::selftest_flood, injection, format_count(findings.bad_words, "error"));
  return passed(checks::selftest_flood, injection,
                fmt::format("Each was counted, in {}. {}", format_duration(stopwatch.elapsed()),
                            words > two_to_the_32 ? "The count is above 2^32."
                                                  : "The memory is too small to test a count above 2^32."));
}

// The same physical pages at two addresses, one after the other.
class AliasedPages {
 public:
  explicit AliasedPages(const AddressRange& range) : range_{range} {}
  AliasedPages(const AliasedPages&) = delete;
  AliasedPages& operator=(const AliasedPages&) = delete;
  ~AliasedPages() {
    cuda().synchronize_context.attempt();  // an exception may have left a sweep running
    for (const auto& extent : mapped_) range_.unmap(extent);
  }

  std::span<std::uint64_t> map() {
    const auto bytes = range_.page_bytes();
    const auto pages = range_.create_pages(bytes);
    for (const auto address : {range_.extent().address, range_.extent().address + bytes}) {
      if (!pages || !range_.map(*pages, {address, bytes}))
        throw OutOfMemoryError{"No page is left for the aliasing test."};
      mapped_.push_back({address, bytes});
    }
    return {reinterpret_cast<std::uint64_t*>(pointer_to(range_.extent().address)), 2 * bytes / word_bytes};
  }

 private:
  const AddressRange& range_;
  std::vector<Extent> mapped_;
};

Check find_aliasing(GpuMemory& memory, std::uint64_t key) {
  const auto id = checks::selftest_aliasing;
  const auto range = AddressRange::reserve(GiB);
  if (!range) return {id, CheckStatus::skip, "This GPU cannot map one page at two addresses."};
  AliasedPages pages{*range};
  memory.attach(pages.map());
  const auto half = memory.word_count() / 2;
  const auto fill_and_verify = [&](const kernels::Pattern& pattern) {
    // Write the halves in separate launches, because CUDA does not define which of two writes in one launch wins.
    for (const auto first : {std::uint64_t{0}, half}) memory.sweep({Action::write, pattern}, {first, half}, 0);
    return memory.sweep({Action::verify, pattern}, all_of(memory), 0);
  };

  const auto control = fill_and_verify({key, kernels::Data::solid});
  const auto findings = fill_and_verify({key});
  const bool named =
      !findings.mismatches.empty() && std::ranges::all_of(findings.mismatches, [&](const kernels::Mismatch& each) {
        return owner_of_value(each, {key}, 2 * half) == each.word + half;
      });
  const auto injection =
      fmt::format("The self-test mapped the same pages at two addresses, {:#x} bytes apart.", half * word_bytes);
  if (control.bad_words != 0 || findings.bad_words != half || !named) {
    return failed(
        id, injection,
        fmt::format("{}, and {} with uniform data", format_count(findings.bad_words, "error"), control.bad_words));
  }
  return passed(
      id, injection,
      fmt::format("That gave {} errors, which name the other address. Uniform data gave none, as expected.", half));
}

}  // namespace

void run_self_test(const load::TargetGpu& target, const Options& options,
                   const load::Publish<SelfTestResult>& publish) {
  SelfTestResult result{{target.memory_budget()}};
  const auto add = [&](Check check) {
    result.checks.push_back(std::move(check));
    publish(result);
  };
  const auto key = kernels::scramble(options.run.plan.seed, 0);
  GpuMemory memory{target.properties, bytes_for_test(options.size, result.coverage.budget, target.properties)};
  add(find_aliasing(memory, key));

  const auto buffer = claim_memory(options.size, result.coverage);
  memory.attach(buffer.span());
  add(find_flips(memory, key, result.injected));
  add(count_flood(memory, key));
}

}  // namespace gpuinfo::memtest
