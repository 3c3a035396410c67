#include "core/command_words.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "core/text.hpp"
#include "core/units.hpp"

namespace gpuinfo {
namespace {

constexpr std::string_view stars = "***";
constexpr std::string_view blanks = " \t\n\r";
constexpr auto nowhere = std::string_view::npos;

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
}

bool ends_with_any(std::string_view text, std::initializer_list<std::string_view> ends) {
  return std::ranges::any_of(ends, [&](std::string_view end) { return text.ends_with(end); });
}

// By the name's last word, so that --max-tokens and --password-file keep their values.
bool names_a_secret(std::string_view name) {
  auto words = '-' + lower_case(name);
  std::ranges::replace_if(words, [](char c) { return c == '_' || c == '.'; }, '-');
  words.erase(words.find_last_not_of("-0123456789") + 1);
  if (ends_with_any(words,
                    {"bos-token", "eos-token", "pad-token", "unk-token", "sep-token", "cls-token", "mask-token"}))
    return false;
  if (words.starts_with("---no-")) return false;
  // A variable's name often goes on, as in HF_TOKEN_READ.
  const bool is_variable = std::ranges::none_of(name, [](unsigned char c) { return std::islower(c) != 0; }) &&
                           !ends_with_any(words, {"-file", "-path", "-dir"});
  const auto has_word = [&](const char* word) { return contains(words, word); };
  if (is_variable && std::ranges::any_of(std::array{"-token-", "-secret-", "-password-", "-key-"}, has_word))
    return true;
  return ends_with_any(
      words, {"token",         "secret", "secrets", "password", "passwd",  "passphrase", "credential", "credentials",
              "authorization", "cookie", "key",     "api-keys", "-key-id", "-pass",      "-pwd",       "-pw",
              "-pat",          "-auth",  "-jwt",    "-bearer",  "webhook", "webhook-url"});
}

bool is_known_token(std::string_view word) {
  constexpr std::array prefixes{"hf_",  "sk-",         "sk_live_", "ghp_",      "gho_",  "ghs_",
                                "ghu_", "github_pat_", "glpat-",   "xoxb-",     "xoxp-", "AKIA",
                                "ASIA", "AIza",        "nvapi-",   "wandb_v1_", "pypi-", "eyJ"};
  // What tells a token from a name such as hf_cache_for_large_models is a long run with no separator.
  std::size_t longest_run = 0;
  for (std::size_t run = 0; const char c : word)
    longest_run = std::max(longest_run, run = std::isalnum(static_cast<unsigned char>(c)) != 0 ? run + 1 : 0);
  return longest_run >= 16 &&
         std::ranges::any_of(prefixes, [&](const char* prefix) { return word.starts_with(prefix); });
}

// Whether the word after this one is a secret. `login` is that of wandb and huggingface-cli.
bool announces_secret(std::string_view word) {
  return (word.starts_with('-') && std::ranges::all_of(word, is_name_character) && names_a_secret(word)) ||
         word == "login" || word == "--relogin" || word == "Bearer";
}

bool announces_account(std::string_view word) {
  return word == "-u" || word == "--user" || word == "--proxy-user";
}

// Copies one word of a command line, which may be a whole script, from left to right.
class Masker {
 public:
  enum class Text : std::uint8_t { word, script, code };

  Masker(std::string_view text, Text kind) : rest_{text}, kind_{kind} {}

  std::string run() && {
    while (!rest_.empty()) {
      const auto name =
          rest_.substr(0, static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_name_character) - rest_.begin()));
      if (name.empty()) {
        keep(1);
      } else if (is_known_token(name)) {
        hide(name.size());
      } else {
        follow(name);
      }
    }
    return std::move(result_);
  }

 private:
  void keep(std::size_t count) {
    result_ += rest_.substr(0, count);
    rest_.remove_prefix(std::min(count, rest_.size()));
  }
  void hide(std::size_t count) {
    if (count > 0 && !rest_.empty()) result_ += stars;
    rest_.remove_prefix(std::min(count, rest_.size()));
  }

  void follow(std::string_view name) {
    const bool starts_word = result_.empty();
    const bool is_in_query = result_.ends_with('?') || result_.ends_with('&');
    keep(name.size());
    // In code, a name may be a subscript, as in os.environ["HF_TOKEN"] = "…".
    const auto separator =
        rest_.substr(0, rest_.find_first_not_of(kind_ == Text::code ? "\"'\\ \t\n=:]" : "\"'\\ \t\n=:"));
    // There only a literal is a secret: `key = self.k_proj(x)` has none.
    const bool is_in_literal =
        kind_ == Text::code && std::ranges::count_if(result_, [](char c) { return c == '"' || c == '\''; }) % 2 == 1;
    const bool opens_literal = separator.ends_with('"') || separator.ends_with('\'');
    const bool closes_literal = separator.starts_with('"') || separator.starts_with('\'');
    if (kind_ == Text::code && !opens_literal && (!is_in_literal || closes_literal) && !rest_.starts_with("://"))
      return;
    const bool is_assignment = separator.find_first_of("=:") != nowhere;
    const bool gives_password =
        announces_account(name) && contains(rest_.substr(0, rest_.find(' ', separator.size())), ":");
    if (rest_.starts_with("://")) {
      keep(3);
      hide_in_url();
    } else if (name.starts_with("-u") && rest_.starts_with(':')) {  // curl's -uNAME:PASSWORD
      keep(1);
      hide(length_of_value(""));
    } else if (is_assignment && (names_a_secret(name) || gives_password ||
                                 (is_in_query && ends_with_any(lower_case(name), {"sig", "signature"})))) {
      keep(separator.size());
      // A header's value has blanks, and so may that of an option that is a word of its own.
      const bool takes_rest =
          starts_word && (name.starts_with('-') || kind_ == Text::word || separator.starts_with(':'));
      hide(takes_rest ? rest_.size() : length_of_value(separator));
    } else if (separator.find_first_of(blanks) == 0 && !rest_.substr(separator.size()).starts_with('-') &&
               (announces_secret(name) || gives_password)) {
      keep(separator.size());
      hide(length_of_value(separator));
    }
  }

  // After "://". A password may have a slash in it, but a port has only digits.
  void hide_in_url() {
    const auto url = rest_.substr(0, rest_.find_first_of(" \t\n\"'"));
    const auto start = url.substr(0, url.find('/'));
    const bool is_cut =
        contains(start, ":") && !contains(start, "@") && !to_integer(start.substr(start.rfind(':') + 1));
    if (const auto at = (is_cut ? url : start).rfind('@'); at != nowhere) {
      hide(at);
    } else if (start.starts_with("hooks.") || contains(url, "/webhooks/")) {
      keep(std::min(start.size() + 1, url.size()));
      hide(saturating_subtract(url.size(), start.size() + 1));
    }
  }

  [[nodiscard]] std::size_t length_of_value(std::string_view separator) const {
    if (separator.ends_with('"') || separator.ends_with('\'')) {
      auto end = rest_.find(separator.back());
      while (!contains(separator, "\\") && end != nowhere && end > 0 && rest_[end - 1] == '\\')
        end = rest_.find(separator.back(), end + 1);
      return end;
    }
    return rest_.find_first_of(separator.starts_with(':') ? "\"'\n;" : " \t\n;&\"'");
  }

  std::string_view rest_;
  Text kind_;
  std::string result_;
};

bool is_interpreter(std::string_view program) {
  program.remove_prefix(program.rfind('/') + 1);
  return program.starts_with("python") ||
         ends_with_any(program, {"bash", "perl", "ruby", "node", "julia", "Rscript"}) || program == "sh";
}

bool has_name_of_script(std::string_view word) {
  return ends_with_any(word, {".py", ".sh", ".jl", ".R", ".js", ".ipynb"});
}

}  // namespace

Words words_of(std::string_view command_line) {
  Words words;
  for (const auto word : split(command_line, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

Words without_secrets(Words words) {
  for (std::string previous; auto& word : words) {
    // An option may take several keys. They end at the next option or file name.
    const bool is_another_key =
        previous == stars && word.size() >= 8 && word.find_first_of(" ./=") == nowhere && word[0] != '-';
    const bool is_secret = (announces_secret(previous) && !word.starts_with("--")) || is_another_key ||
                           (announces_account(previous) && contains(word, ":"));
    const bool is_script = previous.starts_with('-') && ends_with_any(previous, {"c", "wrap", "command"});
    const auto given =
        std::exchange(word, is_secret ? std::string{stars}
                                      : Masker{word, is_script ? Masker::Text::script : Masker::Text::word}.run());
    previous = is_secret ? word : given;
  }
  return words;
}

std::string code_without_secrets(std::string_view line) {
  auto masked = Masker{' ' + std::string{line}, Masker::Text::code}.run().substr(1);
  // A key is often a call's only argument, as in login("…").
  for (auto call = masked.find('('); call != nowhere; call = masked.find('(', call + 1)) {
    const std::string_view before{masked.data(), call};
    const auto name = before.substr(before.find_last_of(" .=(") + 1);
    const auto quote = masked.substr(call + 1, 1);
    if ((quote == "\"" || quote == "'") && (name == "login" || names_a_secret(name)))
      masked.replace(call + 2, masked.find(quote, call + 2) - call - 2, stars);
  }
  return masked;
}

std::string program_and_script(const Words& words) {
  // A process that sets its own title has all of it in one word.
  const auto all =
      words.empty() ? words
                    : without_secrets(words.front().find_first_of(blanks) != nowhere ? words_of(words.front()) : words);
  if (all.empty()) return {};
  const auto is_path = [](const std::string& word) {
    return !word.starts_with('-') && word.find_first_of(" \t\n=:*") == nowhere;
  };
  bool may_be_script = is_interpreter(all.front());
  for (auto word = all.begin() + 1; word != all.end() && *word != "-c" && *word != "-e"; ++word) {
    if (*word == "-m" && may_be_script && word + 1 != all.end() && is_path(word[1]))
      return all.front() + " -m " + word[1];
    if (is_path(*word) && (may_be_script || has_name_of_script(*word))) return all.front() + ' ' + *word;
    may_be_script =
        may_be_script && word->size() == 2 && contains("-u -B -O -s -E -I -x", *word);  // these take no value
  }
  return all.front();
}

}  // namespace gpuinfo
