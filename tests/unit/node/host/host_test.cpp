#include "node/host/host.hpp"

#include "support/catch.hpp"
#include "support/files.hpp"

namespace gpuinfo::node {

TEST_CASE("available host memory respects the tightest cgroup", "[host]") {
  const testing::Folder root;
  root.write("proc/meminfo", "MemTotal:  8192 kB\nMemFree:  1 kB\nMemAvailable:  4096 kB\n");
  const auto available = [&] { return read_host_memory(Host{root.path()}).value_or(HostMemory{}).available_bytes; };
  CHECK(available() == 4 * MiB);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "3000\n");
  root.write("sys/fs/cgroup/job/memory.current", "1000\n");
  CHECK(available() == 2000);
  root.write("sys/fs/cgroup/job/memory.stat", "active_file 1\ninactive_file 900\n");
  CHECK(available() == 2900);

  root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/slurm/job\n");
  root.write("sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "700\n");
  root.write("sys/fs/cgroup/memory/slurm/job/memory.usage_in_bytes", "600\n");
  root.write("sys/fs/cgroup/memory/slurm/job/memory.stat", "inactive_file 1\ntotal_inactive_file 400\n");
  CHECK(available() == 500);
}

}  // namespace gpuinfo::node
