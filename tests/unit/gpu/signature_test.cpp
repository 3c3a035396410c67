#include "gpuinfo/signature.hpp"

#include <map>

#include "gpuinfo/error.hpp"
#include "support/catch.hpp"

namespace gpuinfo {

TEST_CASE("signatures are read as people write them", "[signature]") {
  const std::map<std::string, std::string> readings{{"const float* x", "const float32* x"},
                                                    {"float const *__restrict__ x", "const float32* x"},
                                                    {"float* const x", "float32* x"},
                                                    {"double v[]", "float64* v"},
                                                    {"unsigned int n", "uint32 n"},
                                                    {"unsigned n", "uint32 n"},
                                                    {"unsigned", "uint32 "},
                                                    {"long long unsigned int n", "uint64 n"},
                                                    {"std::size_t n", "uint64 n"},
                                                    {"char c", "int8 c"},
                                                    {"signed char", "int8 "},
                                                    {"unsigned char *p", "uint8* p"},
                                                    {"short int s", "int16 s"},
                                                    {"__half*", "float16* "},
                                                    {"(bool b)", "bool b"},
                                                    {"const\r\n\tint64_t n", "const int64 n"},
                                                    {"void* p", "uint8* p"}};
  for (const auto& [text, reading] : readings) {
    const auto parameter = parse_signature(text).at(0);
    CHECK((parameter.is_const ? "const " : "") + std::string{name_of(parameter.type)} +
              (parameter.is_array ? "* " : " ") + parameter.name ==
          reading);
  }
  CHECK(parse_signature(" void ").empty());
  for (const auto* text :
       {"float** x", "float& x", "Thing t", "long double d", "int a,", "int a, int a", "int a b", "float 1x", "x"}) {
    INFO(text);
    CHECK_THROWS_AS(parse_signature(text), UsageError);
  }
}

TEST_CASE("a number is stored only where it fits", "[signature]") {
  std::uint64_t cell = 0;
  CHECK(store_scalar(ScalarType::float16, 1.5L, &cell));
  CHECK(cell == 0x3e00);
  CHECK(store_scalar(ScalarType::uint64, 18446744073709551615.0L, &cell));
  CHECK(load_scalar(ScalarType::int64, &cell) == -1);
  CHECK_FALSE(store_scalar(ScalarType::float16, 70000, &cell));
  CHECK_FALSE(store_scalar(ScalarType::int8, 128, &cell));
  CHECK_FALSE(store_scalar(ScalarType::uint32, -1, &cell));
  CHECK_FALSE(store_scalar(ScalarType::boolean, 2, &cell));
  CHECK(scalar_type_of<unsigned short>() == ScalarType::uint16);
  CHECK(scalar_type_of<long>() == ScalarType::int64);
}

}  // namespace gpuinfo
