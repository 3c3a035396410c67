#pragma once

#include <string>
#include <string_view>

namespace gpuinfo::report {

// Escapes an element's text or a quoted attribute, in XML and HTML. Control codes are spelled out, since XML cannot
// carry them even as references.
std::string escaped(std::string_view text);

}  // namespace gpuinfo::report
