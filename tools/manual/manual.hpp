#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace gpuinfo::cli {

struct CommandTree {
  std::vector<Command> commands;
  std::vector<Option> common;
};

std::string general_man_page(const CommandTree& tree);
std::string command_man_page(const Command& command);

std::string bash_completion(const CommandTree& tree);
std::string zsh_completion(const CommandTree& tree);
std::string fish_completion(const CommandTree& tree);

}  // namespace gpuinfo::cli
