#pragma once

#include <string>
#include <string_view>
#include <vector>

// Reports are made to be sent to others, and command lines often hold credentials.
namespace gpuinfo {

using Words = std::vector<std::string>;

Words words_of(std::string_view command_line);

// Puts *** for the value of an option, variable, header or URL parameter that is named like a credential, for the
// credentials in a URL, and for a token with a well-known prefix. It also looks inside a word, as after sh -c.
Words without_secrets(Words words);

// The same for a line of source code.
std::string code_without_secrets(std::string_view line);

// "python3 train.py" or "python3 -m vllm": all that may be shown of a process that is not the user's job.
std::string program_and_script(const Words& words);

}  // namespace gpuinfo
