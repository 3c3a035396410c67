#include "core/quantities.hpp"

#include <map>

#include "core/statistics.hpp"
#include "core/text.hpp"
#include "gpuinfo/error.hpp"
#include "support/catch.hpp"

namespace gpuinfo {

TEST_CASE("sizes are read as people type them", "[units]") {
  for (const auto* text : {"1.5GiB", "1.5 gib", "1.5G", "1536M", "1536Mi", "1610612736", " 1.5GiB\r\n", "1.5\u00a0GiB",
                           "+1.5g", "1610612736 bytes"}) {
    CHECK(parse_size(text) == 1536 * MiB);
  }
  CHECK(parse_size("2 gb") == 2'000'000'000);
  CHECK(parse_size("010") == 10);
  CHECK(parse_size("18446744073709551615") == ~std::uint64_t{0});
  CHECK(parse_size_or_share("12.5 %").bytes_of(800) == 100);
}

TEST_CASE("a bad value is refused with its cause", "[units]") {
  CHECK_THROWS_WITH(parse_size("-1"), has("negative"));
  CHECK_THROWS_WITH(parse_size("1,5G"), has("ambiguous"));
  CHECK_THROWS_WITH(parse_size("18446744073709551616"), has("too large"));
  CHECK_THROWS_WITH(parse_size("1e99999"), has("out of range"));
  CHECK_THROWS_WITH(parse_size("1.5"), has("whole number"));
  CHECK_THROWS_WITH(parse_size("50%"), has("unknown unit"));
  for (const auto* text : {"", "G", "nan", "inf", "."})
    CHECK_THROWS_WITH(parse_size(text), has("does not start with a number"));
  CHECK_THROWS_WITH(parse_size_or_share("101%"), has("more than the whole"));
  CHECK_THROWS_WITH(parse_duration("0"), has("no time"));
  CHECK_THROWS_WITH(parse_count("2.5"), has("whole number"));
  CHECK_THROWS_WITH(parse_share("5"), has("ambiguous"));
  CHECK_THROWS_WITH(parse_rate("400Gb/s"), has("bits"));
  CHECK_THROWS_WITH(parse_seed("0x"), has("seed"));
}

TEST_CASE("durations, rates, shares and seeds are read", "[units]") {
  CHECK(parse_duration("500ms").count() == 0.5);
  CHECK(parse_duration("5 min") == parse_duration("300"));
  CHECK(parse_duration("2H").count() == 7200);
  CHECK(parse_rate("3 TB/s") == 3e12);
  CHECK(parse_flops("60TFLOPS") == 60e12);
  CHECK(parse_flops("1815 TOP/s") == parse_flops("1.815 POPS"));
  CHECK(parse_share("5%") == parse_share("0.05"));
  CHECK(parse_seed("0XFF") == 255);
}

TEST_CASE("figures round without misleading", "[units]") {
  CHECK(format_bytes(1023) == "1023 B");
  CHECK(format_bytes(MiB - 1) == "1.00 MiB");
  CHECK(format_bytes(85520809984) == "79.6 GiB");
  CHECK(format_bytes(~std::uint64_t{0}) == "16.0 EiB");
  CHECK(format_duration(Seconds{0.9996}) == "1.00 s");
  CHECK(format_duration(Seconds{3725}) == "1 h 2 min");
  CHECK(format_percent(0.99999) == "99.9%");
  CHECK(format_percent(1e-9) == "<0.1%");
}

TEST_CASE("text from outside cannot steer a terminal", "[units]") {
  CHECK(printable("a \"b\" \\ \u00e4") == "a \"b\" \\ \u00e4");
  CHECK(printable("\x1b[2J\n") == "\\x1b[2J\\n");
  CHECK(printable("\xc2\x9b") == "\\x9b");
  CHECK(printable("\xf8 x") == "\\xf8 x");
  CHECK(printable(std::string{'\xe2', '\x80', '\xae'}) == "\\u202e");
}

TEST_CASE("the median and spread ignore an outlier", "[units]") {
  CHECK(median({1, 2, 3, 1000}) == 2.5);
  CHECK(quantile({0, 10}, 0.99) == Approx(9.9));
  CHECK(robust_spread({9, 10, 11, 10, 1e9}) == Approx(1.4826));
}

TEST_CASE("a duration may have several parts, or be a clock's time", "[units]") {
  for (const auto& [text, seconds] : std::map<std::string, double>{
           {"1m30s", 90}, {"1h 30 min", 5400}, {"2m0.5s", 120.5}, {"00:05:00", 300}, {"1-01:00:01", 90001}})
    CHECK(parse_duration(text).count() == seconds);
  for (const auto* text :
       {"5:00", "1m30", "30s1m", "1m1m", "00:61:00", "1:2:3:4", "-1:00:00", "::", "00:00:00", "1 2s"})
    CHECK_THROWS_AS(parse_duration(text), UsageError);
}

}  // namespace gpuinfo
