#include "core/check_id.hpp"

#include <algorithm>

// Including a header declares its checks, whichever others the linker keeps.
#include "core/checks/any_command.hpp"
#include "core/checks/bench.hpp"
#include "core/checks/burn.hpp"
#include "core/checks/compare.hpp"
#include "core/checks/doctor.hpp"
#include "core/checks/health.hpp"
#include "core/checks/job.hpp"
#include "core/checks/load.hpp"
#include "core/checks/memtest.hpp"
#include "core/checks/others.hpp"
#include "core/checks/peer.hpp"
#include "core/checks/stream.hpp"

namespace gpuinfo {
namespace {

std::vector<checks::Descriptor>& declared() {
  static std::vector<checks::Descriptor> descriptors;
  return descriptors;
}

}  // namespace

CheckId::CheckId(const checks::Descriptor& descriptor) : index_{static_cast<std::uint16_t>(declared().size())} {
  declared().push_back(descriptor);
}

const checks::Descriptor& CheckId::descriptor() const {
  return declared().at(index_);
}

CheckId checks::declare_like(CheckId sibling, std::string_view id, std::string_view subject) {
  auto descriptor = sibling.descriptor();
  descriptor.id = id;
  descriptor.subject = subject;
  return CheckId{descriptor};
}

std::vector<checks::Descriptor> checks::all() {
  auto descriptors = declared();
  std::ranges::stable_sort(descriptors, {}, &Descriptor::section);
  return descriptors;
}

}  // namespace gpuinfo
