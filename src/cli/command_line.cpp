#include "cli/command_line.hpp"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/help.hpp"
#include "core/checks/any_command.hpp"
#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

class Parser {
 public:
  Parser(std::span<const Command> commands, std::span<const Option> common, const std::vector<std::string>& arguments)
      : commands_{commands}, common_{common} {
    app_.set_help_flag();
    app_.fallthrough()->allow_extras()->require_subcommand(0, 1);
    for (const auto& option : common) declare(app_, option);
    for (const auto& command : commands) {
      if (std::ranges::count(arguments, command.name) == 0) continue;  // declaring them all takes a millisecond
      auto* subcommand = app_.add_subcommand(command.name, command.summary);
      subcommand->allow_extras(false);
      for (const auto& option : command.options) {
        if (option.takes != Takes::command) declare(*subcommand, option);
      }
    }
  }

  CommandLine parse(const std::vector<std::string>& arguments) {
    std::string complaint;
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::ParseError& error) {
      complaint = error.what();
    }
    const auto named = std::ranges::find_if(commands_, [&](const Command& each) {
      return std::ranges::count(app_.get_subcommands(), each.name, &CLI::App::get_name) > 0;
    });
    result_.command = named != commands_.end() ? &*named : nullptr;
    if (complaint.ends_with(" missing")) complaint = complaint.substr(0, complaint.find(':')) + " needs a value";
    if (!complaint.empty()) note({ErrorKind::usage, complaint + '.', "", where_to_look()});
    if (const auto extras = app_.remaining(true); !extras.empty()) refuse_extras(extras);
    for (const auto& [option, parsed] : declared_) apply(*option, *parsed);
    return result_;
  }

 private:
  void declare(CLI::App& app, const Option& option) {
    auto* parsed = option.takes == Takes::nothing ? app.add_flag(option.names)
                                                  : app.add_option(option.names)->type_name(option.value_name);
    parsed->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.is_argument()) {
      parsed->multi_option_policy(CLI::MultiOptionPolicy::Throw);
      if (option.repeats) parsed->expected(0, -1)->allow_extra_args();
    } else if (option.takes == Takes::nothing) {
      parsed->disable_flag_override();
    }
    declared_.emplace_back(&option, parsed);
  }

  void apply(const Option& option, const CLI::Option& parsed) {
    const auto name = option.is_argument() ? option.value_name : option.long_name();
    const bool belongs =
        result_.command != nullptr &&
        std::ranges::any_of(result_.command->options, [&](const Option& own) { return &own == &option; });
    if (belongs && option.required && parsed.results().empty()) {
      note({ErrorKind::usage, fmt::format("{} is missing.", name), "",
            fmt::format("Usage: {}", synopsis_of(*result_.command))});
    }
    if (const auto& given = parsed.results(); option.takes == Takes::file && !option.repeats &&
                                              std::ranges::adjacent_find(given, std::not_equal_to{}) != given.end())
      note({ErrorKind::usage, fmt::format("{} is given more than once, but takes only one file.", name), "",
            where_to_look()});
    for (const auto& text : parsed.results()) {
      try {
        option.set(text);
        if (option.is_gpu_memory) warn_if_unit_was_forgotten(name, text);
      } catch (const Error& error) {
        auto problem = error.problem();
        if (!option.is_argument()) problem.what = fmt::format("{}: {}", name, problem.what);
        note(problem);
      }
    }
  }

  void warn_if_unit_was_forgotten(const std::string& name, std::string_view text) {
    const auto bytes = to_integer(trim(text));
    if (!bytes || *bytes == 0 || *bytes >= 1'000'000) return;
    result_.warnings.push_back(
        {checks::usage_units, CheckStatus::warn,
         fmt::format("{} {} has no unit, so it means {}.", name, *bytes, format_count(*bytes, "byte")),
         fmt::format("Write {0}MiB or {0}GiB if you meant that, or {0}B to silence this warning.", *bytes)});
  }

  void refuse_extras(const std::vector<std::string>& extras) {
    const auto first = std::ranges::find_if(extras, [](const std::string& each) { return each != "--"; });
    if (first == extras.end()) return;
    const auto word = first->substr(0, first->starts_with('-') ? first->find('=') : std::string::npos);
    std::vector<std::string> known;
    std::string kind = "an argument that this command takes";
    if (word.starts_with('-')) {
      kind = "an option of this command";
      for (const auto options :
           {common_, std::span{(result_.command != nullptr ? *result_.command : commands_.front()).options}}) {
        for (const auto& option : options) known.push_back(option.long_name());
      }
    } else if (result_.command == nullptr) {
      kind = "a command";
      for (const auto& command : commands_) known.push_back(command.name);
    }
    const bool means_a_gpu = to_integer(word) || word == "-i" || word == "--id" || word.starts_with("--gpu");
    const auto meant = means_a_gpu ? "--device" : nearest(word, known);
    note({ErrorKind::usage, fmt::format("\"{}\" is not {}.", word, kind),
          meant ? fmt::format("Did you mean {}?", *meant) : "", where_to_look()});
  }

  [[nodiscard]] std::string where_to_look() const {
    return fmt::format("See gpuinfo {}--help.", result_.command != nullptr ? result_.command->name + " " : "");
  }

  void note(const Problem& problem) {
    if (!result_.problem) result_.problem = problem;
  }

  std::span<const Command> commands_;
  std::span<const Option> common_;
  CLI::App app_{tagline, "gpuinfo"};
  std::vector<std::pair<const Option*, const CLI::Option*>> declared_;
  CommandLine result_;
};

bool is_followed_by_value(std::string_view argument, std::span<const Option> options) {
  return std::ranges::any_of(options, [&](const Option& option) {
    return std::ranges::any_of(split(option.names, ','), [&](std::string_view name) {
      // In a cluster of short options, such as -qo FILE, the last may take a value.
      const bool ends_cluster = name.size() == 2 && !argument.starts_with("--") && argument.ends_with(name.back()) &&
                                argument.find_first_not_of("qv", 1) == argument.size() - 1;
      return option.takes != Takes::nothing && (argument == name || ends_cluster);
    });
  });
}

// Moves the job's command line (for `run`) from `arguments` to its option, so that CLI11 does not mistake the job's
// options for gpuinfo's.
void take_command_words(std::vector<std::string>& arguments, std::span<const Command> commands,
                        std::span<const Option> common) {
  std::span<const Option> own;
  for (auto word = arguments.begin(); word < arguments.end(); ++word) {
    if (word->starts_with('-') && *word != "--") {
      if ((is_followed_by_value(*word, common) || is_followed_by_value(*word, own)) && word + 1 < arguments.end() &&
          word[1] != "--")
        ++word;
    } else if (own.empty()) {
      const auto command = std::ranges::find(commands, *word, &Command::name);
      if (command == commands.end() || std::ranges::count(command->options, Takes::command, &Option::takes) == 0)
        return;
      own = command->options;
    } else {
      std::for_each(*word == "--" ? word + 1 : word, arguments.end(),
                    std::ranges::find(own, Takes::command, &Option::takes)->set);
      arguments.erase(word, arguments.end());
      return;
    }
  }
}

}  // namespace

std::vector<Option> options_of_every_command(Invocation& invocation, bool& help, bool& version) {
  auto options = common_options(invocation);
  options.push_back(flag("-V,--version", "Print the version", version));
  options.push_back(flag("-h,--help", "Print this help", help));
  return options;
}

CommandLine parse_command_line(std::vector<std::string> arguments, std::span<const Command> commands,
                               Invocation& invocation) {
  invocation.scope.host = node::Host{environment_variable("GPUINFO_HOST_ROOT").value_or("")};
  if (!arguments.empty() && (arguments.front() == "help" || arguments.front() == "version"))
    arguments.front().insert(0, "--");
  bool help = false;
  bool version = false;
  const auto common = options_of_every_command(invocation, help, version);
  take_command_words(arguments, commands, common);
  auto line = Parser{commands, common, arguments}.parse(arguments);

  const auto default_devices = environment_variable("GPUINFO_DEVICE").value_or("");
  if (!invocation.scope.selection.was_given() && !trim(default_devices).empty())
    invocation.scope.selection.add(default_devices);

  if (version) line.text_to_print = fmt::format("gpuinfo {}\n", report::gpuinfo_version());
  if (help)
    line.text_to_print = line.command != nullptr ? command_help(*line.command, common) : general_help(commands, common);
  if (line.command == nullptr) line.command = &commands.front();
  return line;
}

}  // namespace gpuinfo::cli
