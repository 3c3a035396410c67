#include "gpuinfo/signature.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/text.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {
namespace {

using enum ScalarType;

// Keywords are sorted and `int` and `signed` dropped where they add nothing, so each type has few spellings here.
std::optional<ScalarType> type_named(std::vector<std::string> words) {
  static const std::map<std::string, ScalarType> types{{"bool", boolean},
                                                       {"char", int8},
                                                       {"char unsigned", uint8},
                                                       {"short", int16},
                                                       {"short unsigned", uint16},
                                                       {"int", int32},
                                                       {"signed", int32},
                                                       {"unsigned", uint32},
                                                       {"uint", uint32},
                                                       {"long", int64},
                                                       {"long long", int64},
                                                       {"long unsigned", uint64},
                                                       {"long long unsigned", uint64},
                                                       {"int8_t", int8},
                                                       {"uint8_t", uint8},
                                                       {"int16_t", int16},
                                                       {"uint16_t", uint16},
                                                       {"int32_t", int32},
                                                       {"uint32_t", uint32},
                                                       {"int64_t", int64},
                                                       {"uint64_t", uint64},
                                                       {"size_t", uint64},
                                                       {"ssize_t", int64},
                                                       {"ptrdiff_t", int64},
                                                       {"intptr_t", int64},
                                                       {"uintptr_t", uint64},
                                                       {"__half", float16},
                                                       {"half", float16},
                                                       {"__nv_bfloat16", bfloat16},
                                                       {"nv_bfloat16", bfloat16},
                                                       {"float", float32},
                                                       {"double", float64}};
  const auto is_modifier = [](const std::string& word) {
    return word == "short" || word == "long" || word == "unsigned" || word == "signed";
  };
  if (std::ranges::any_of(words, is_modifier)) std::erase(words, "int");
  if (words.size() > 1) std::erase(words, "signed");
  std::ranges::sort(words);
  const auto found = types.find(join(words, " "));
  return found == types.end() ? std::nullopt : std::optional{found->second};
}

std::vector<std::string> tokens_of(std::string_view text) {
  const auto in_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  std::vector<std::string> tokens;
  for (text = trim(text); !text.empty(); text = trim(text)) {
    const auto word = static_cast<std::size_t>(std::ranges::find_if_not(text, in_word) - text.begin());
    const auto length = text.starts_with("::") ? 2 : std::max<std::size_t>(word, 1);
    tokens.emplace_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  static const std::set<std::string> no_matter{"__restrict__",      "__restrict", "restrict", "volatile",
                                               "__grid_constant__", "cuda",       "std",      "::"};
  std::erase_if(tokens, [](const std::string& token) { return no_matter.contains(token); });
  return tokens;
}

Parameter parse_parameter(std::string_view text) {
  const auto refuse = [&](std::string why) {
    return UsageError{fmt::format("\"{}\" is not a parameter that can be passed.", trim(text)), std::move(why)};
  };
  auto tokens = tokens_of(text);
  const auto brackets = std::ranges::find(tokens, "[");
  const auto pointers = std::ranges::count(tokens, "*") + std::ranges::count(tokens, "[");
  if (pointers > 1 || std::ranges::count(tokens, "&") > 0)
    throw refuse("A parameter is a number, or a pointer to numbers.");
  tokens.erase(brackets, tokens.end());

  // A const after the star is the pointer's, and leaves the elements writable.
  Parameter parameter{.name = {},
                      .is_array = pointers == 1,
                      .is_const = std::ranges::find(tokens, "const") < std::ranges::find(tokens, "*")};
  std::erase(tokens, "const");
  std::erase(tokens, "*");
  auto type = type_named(tokens);
  if (!type && tokens.size() > 1) {
    parameter.name = tokens.back();
    tokens.pop_back();
    type = type_named(tokens);
  }
  if (!type && parameter.is_array && tokens == std::vector<std::string>{"void"}) type = uint8;
  if (!type || type_named({parameter.name}) ||
      (!parameter.name.empty() && std::isalpha(static_cast<unsigned char>(parameter.name[0])) == 0 &&
       parameter.name[0] != '_')) {
    throw refuse("The types are bool, the integer types, __half, __nv_bfloat16, float and double.");
  }
  parameter.type = *type;
  return parameter;
}

}  // namespace

std::vector<Parameter> parse_signature(std::string_view signature) {
  signature = trim(signature);
  if (signature.starts_with('(') && signature.ends_with(')'))
    signature = trim(signature.substr(1, signature.size() - 2));
  std::vector<Parameter> parameters;
  if (signature.empty() || signature == "void") return parameters;
  for (const auto text : split(signature, ',')) {
    auto parameter = parse_parameter(text);
    if (!parameter.name.empty() && std::ranges::count(parameters, parameter.name, &Parameter::name) > 0) {
      throw UsageError{fmt::format("Two parameters are named {}.", parameter.name)};
    }
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

}  // namespace gpuinfo
