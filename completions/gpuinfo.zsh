#compdef gpuinfo
# Generated from the table of commands: cmake --build build --target manual

_gpuinfo_devices() {
  compset -P '*,'
  compadd -- ${(f)"$(gpuinfo devices --selectors --timeout 2s 2>/dev/null)"}
}

# After -- comes a program's name, and then the program's own arguments. Fails if the cursor is not past a --.
_gpuinfo_job() {
  local dashes=${words[(ie)--]}
  ((dashes < CURRENT)) || return 1
  if ((dashes + 1 == CURRENT)); then _command_names -e; else _files; fi
  return 0
}

_gpuinfo() {
  local curcontext=$curcontext state line
  local -a common subcommands own # not "commands", which would hide zsh's table of programs
  common=(
      '*-d+[Which GPUs to use, all, or a comma-separated list of nvidia-smi indices, ranges, cuda,N, rank,N, UUIDs or PCI addresses]:SEL:_gpuinfo_devices'
      '*--device=[Which GPUs to use, all, or a comma-separated list of nvidia-smi indices, ranges, cuda,N, rank,N, UUIDs or PCI addresses]:SEL:_gpuinfo_devices'
      '--format=[The report'\''s format]:FORMAT:(table json junit prometheus html)'
      '--json[The same as --format json]'
      '-o+[Write the report to this file, and still show the table. The extension .json, .xml, .prom or .html sets the format]:FILE:_files'
      '--output=[Write the report to this file, and still show the table. The extension .json, .xml, .prom or .html sets the format]:FILE:_files'
      '--timeout=[Stop after this long, and report the results so far]:DURATION: '
      '--hang-timeout=[Count a GPU as hung if one driver call blocks this long (default 20s, or 2m while the GPU initialises)]:DURATION: '
      '--fail-on=[The mildest status that exits 1]:STATUS:(fail warn)'
      '--color=[When to use colour]:WHEN:(auto always never)'
      '-v[Show more detail]'
      '--verbose[Show more detail]'
      '-q[Show only the one-line verdict]'
      '--quiet[Show only the one-line verdict]'
      '--log-calls[Log every driver call, then totals, to stderr]'
      '--host-root=[In a container, the directory under which the host'\''s /proc, /sys and /dev are mounted]:DIR:_files -/'
      '-V[Print the version]'
      '--version[Print the version]'
      '-h[Print this help]'
      '--help[Print this help]'
  )
  subcommands=(
    'info:Show the GPUs and their state (the default)'
    'devices:Show how nvidia-smi, CUDA and Linux number each GPU'
    'memstat:Account for each GPU'\''s memory, process by process'
    'memtest:Test GPU memory for faults, at full bandwidth'
    'burn:Stress the GPUs at full power, and name any SM that miscomputes'
    'alloc-test:Test allocation, how much fits, how fast, and whether it leaks'
    'stream-test:Check that streams order, overlap and synchronise correctly'
    'bench:Measure bandwidth, latency and compute, and say if they are normal'
    'kernel:Compile and run a CUDA kernel, with its memory checked'
    'doctor:Find out why CUDA does not work'
    'check:Give one verdict on a node, may a job run here?'
    'run:Run a program, and report its peak GPU memory, what held that memory, and why it ran out or crashed'
    'fit:Find the largest batch, length or width with which a program fits on the GPU'
    'snapshot:Say what a job holds on the GPU, and why it ran out of memory'
    'compare:Find what changed between runs, or the outliers in a fleet'
  )
  _arguments -C $common '1:command:->command' '*::argument:->argument' && return
  if [[ $state == command ]]; then
    _describe command subcommands
    return
  fi
  case $line[1] in
    devices) own=(
      '--sort=[Sort the GPUs, and the candidates for --pick, by this key]:KEY:(index cuda rank pci free)'
      '--pick=[Print only the UUIDs of the best N usable GPUs. Exit 1 if there are fewer]:N: '
      '--min-free=[With --pick, consider only GPUs with this much memory free]:SIZE: '
      '--expect-gpus=[Fail unless the driver lists exactly N GPUs]:N: '
      '--topology[Show how the GPUs are connected to each other and to the CPUs]'
      '--selectors[Print only values for --device, one per line, for shell completion]'
    ) ;;
    memstat) own=(
      '--require-free=[Fail unless each GPU has this much memory free, a size, or a percentage of its total]:SIZE: '
      '--watch=[Repeat at this interval, and show each process'\''s peak and growth]:INTERVAL: '
      '--count=[End the watch after N rounds]:N: '
      '--full-commands[Show whole command lines, not only each program and its script. Likely secrets are masked]'
    ) ;;
    memtest) own=(
      '--level=[How thoroughly to test (default quick)]:LEVEL:(quick standard thorough)'
      '--size=[How much memory to test, a size, or a percentage of the free memory]:SIZE: '
      '*--tests=[Run only these tests]:NAME:(march coupling bus-toggle shared-memory registers l2 own-address moving-inversions walking-bits random modulo-20 block-move engine-move bursts retention)'
      '--passes=[Run the tests N times, with new data each time]:N: '
      '--duration=[Run for this long, repeating the tests or cutting them short]:DURATION: '
      '--stop-on-error[End a GPU'\''s test at its first error]'
      '--seed=[Repeat an earlier run'\''s data]:SEED: '
      '--max-temperature=[Stop at N degrees Celsius (default, the GPU'\''s slowdown temperature)]:N: '
      '--inject=[Flip N bits in GPU memory on purpose. The test must then report them, and fail]:N: '
      '--self-test[Test the memory test itself, check that it detects bit flips, address aliasing and floods of errors on this GPU]'
      '--list[List the tests]'
    ) ;;
    burn) own=(
      '--duration=[How long to burn (default 30s)]:DURATION: '
      '*--units=[Stress only these execution units]:NAME:(fp32 fp64 fp16 integer special convert shuffle atomic tensor.fp16 tensor.bf16 tensor.tf32 tensor.fp8 tensor.int8 tensor.fp64)'
      '--seed=[Repeat an earlier run'\''s data]:SEED: '
      '--max-temperature=[Stop at N degrees Celsius (default, the GPU'\''s slowdown temperature)]:N: '
      '--no-wgmma[On Hopper, use mma.sync instead of wgmma, as on other GPUs]'
      '--inject=[Corrupt N intermediate values on the GPU on purpose. The burn must then report them, and fail]:N: '
      '--self-test[Test the burn itself, plant bit flips in every unit of this GPU, and check that each is detected]'
      '--list[List the execution units]'
    ) ;;
    alloc-test) own=(
      '--size=[Only test whether this much memory fits, by allocating, writing and reading it]:SIZE: '
      '--trace=[Only time the allocators, by replaying the allocations in a PyTorch snapshot or an RMM log]:FILE:_files'
      '--threads=[Host threads in the churn test (default 4)]:N: '
      '--streams=[Streams in the churn test (default 4)]:N: '
      '--iterations=[Buffers that the churn test allocates (default 4000)]:N: '
      '--step-size=[The pool rounds sizes up to a multiple of this (default 1KiB)]:SIZE: '
      '--buffers=[Live buffers in the timed workload (default 10000)]:N: '
      '--seed=[Repeat an earlier run'\''s sizes and data]:SEED: '
    ) ;;
    bench) own=(
      '*:NAME:(memory memory.read memory.write memory.copy memory.triad transfer host_to_device host_to_device.pinned device_to_host device_to_host.pinned bidirectional bidirectional.pinned host_to_device.pageable device_to_host.pageable bidirectional.pageable peer peer.copy latency latency.launch latency.copy_to_device latency.copy_to_host latency.l1 latency.l2 latency.dram compute compute.fp32 compute.fp64 compute.tensor.fp16 compute.tensor.bf16 compute.tensor.tf32 compute.tensor.fp8 compute.tensor.int8 compute.tensor.fp64)'
      '--size=[The size of each buffer]:SIZE: '
      '--sweep[Also measure each bandwidth at smaller buffer sizes, in powers of two, and draw the curve]'
      '*--min=[Fail unless the named rate is at least VALUE]:NAME=VALUE: '
      '*--max=[Fail unless the named latency is at most VALUE]:NAME=VALUE: '
      '--list[List the benchmarks]'
    ) ;;
    kernel) own=(
      ':FILE:_files'
      '--name=[The kernel to run, such as saxpy or axpy<float>]:NAME: '
      '--signature=[The kernel'\''s parameter list, as in the source]:TEXT: '
      '*--arg=[A parameter'\''s value, a number, or for an array COUNT(,zeros|ones|iota|random|NUMBER) or @FILE]:NAME=VALUE: '
      '--grid=[Blocks in the grid (default 1)]:X(,Y(,Z)): '
      '--block=[Threads per block (default 1)]:X(,Y(,Z)): '
      '--shared=[Dynamic shared memory per block]:SIZE: '
      '*--save=[Write an array, after one launch, to a raw file]:NAME=FILE: '
      '--guard=[The size of the guard band at each end of an array (default 1MiB)]:SIZE: '
      '--seed=[The seed for random arrays (default 0)]:SEED: '
      '*--option=[Pass an option to NVRTC, as in --option=-DN=4]:OPTION: '
      '--arch=[Compile for this architecture, such as sm_90]:ARCH: '
      '--compile-only[Compile without running. This needs --arch, but no GPU]'
    ) ;;
    doctor) own=(
      '--kernel-log=[To explain a missing GPU, read saved output of dmesg or journalctl -k instead of the live kernel log]:FILE:_files'
    ) ;;
    check) own=(
      '--level=[How thoroughly to check (default quick)]:LEVEL:(passive quick full)'
      '--expect-gpus=[Fail unless the driver lists exactly N GPUs]:N: '
      '--expect-nvlinks=[Fail unless each GPU has at least N active NVLinks]:N: '
      '--require-idle[Fail if a job is using a GPU, and do not load that GPU]'
      '*--skip=[Skip the check with this id, or a group of checks such as memtest]:ID:(driver.nvml health health.ecc health.row_remapping health.retired_pages health.sram health.recovery health.repair health.inforom health.xid node node.kernel_log health.slowdown health.temperature health.power_limit health.fabric health.nvlink health.idle pcie pcie.replays node.gpu_count node.distinct_gpus load load.ecc load.row_remapping load.retired_pages load.recovery load.slowdown load.temperature load.xid memtest memtest.data memtest.shared_memory memtest.registers memtest.cache memtest.coverage stream stream.order stream.events stream.legacy stream.per_thread stream.callbacks stream.graph stream.pool_reuse stream.copy_data stream.non_blocking stream.concurrent_kernels stream.priority stream.copy_overlap stream.both_directions bench bench.memory bench.transfer bench.compute bench.latency bench.outlier pcie.link burn burn.results burn.rate burn.sm_speed burn.clock burn.outlier bench.peer bench.peer_rate)'
      '--since=[How far back to look in the kernel log (default 1h, or the whole of a saved log)]:DURATION: '
      '--kernel-log=[Read saved output of dmesg or journalctl -k instead of the live kernel log]:FILE:_files'
      '--max-temperature=[Fail if a GPU is at N degrees Celsius or more, and stop any load that heats it that far]:N: '
      '--max-retired-pages=[Fail at N retired pages (default 63)]:N: '
      '--max-remapped-rows=[Fail at N rows remapped for uncorrectable errors (default 512)]:N: '
      '--max-replays=[Warn above N PCIe replays a minute (the default depends on the link'\''s generation and width)]:N: '
      '--max-gap=[Warn if a GPU is this much slower than others of its model in the node (default 10%)]:SHARE: '
    ) ;;
    run) _gpuinfo_job && return; own=(
      '*:COMMAND:_files'
      '--max-peak=[Exit 1 if the job'\''s peak of requested memory on any GPU exceeds this]:SIZE: '
      '--card=[Give the job'\''s processes together this much of each GPU, their contexts included]:SIZE: '
      '--spill[Put what does not fit into host memory, so that the job finishes, slowly, and shows its need]'
      '--spill-limit=[Spill at most this much (default, half of the host'\''s available memory)]:SIZE: '
      '--guard[Stop the job at its first bad memory access, and name the launch and the buffer]'
      '--save=[Save the recording, for gpuinfo snapshot to read later]:FILE:_files'
      '--pid=[Sample a job that is already running, until it ends]:PID: '
      '--no-pytorch[Record only the driver'\''s calls, no pool of PyTorch, CuPy or JAX, and no Python lines]'
      '--top=[Show the tables, with this many allocation sites (with -v, 10)]:N: '
    ) ;;
    fit) _gpuinfo_job && return; own=(
      '*:COMMAND:_files'
      '--card=[Give the job'\''s processes together this much of each GPU, their contexts included]:SIZE: '
      '--steps=[End each trial after this many optimizer steps (default 3)]:N: '
      '--from=[The smallest value, and the first to be tried (default, 1, with 8 tried first)]:N: '
      '--to=[The largest value]:N: '
      '--multiple-of=[Try only multiples of this]:N: '
    ) ;;
    snapshot) own=(
      '*:FILE:_files'
      '--pid=[Report on a job that is running under gpuinfo run, by its PID or that of gpuinfo]:PID: '
      '--save=[With --pid, save the recording so far]:FILE:_files'
      '--baseline=[Show which allocation sites and roles (parameters, activations and so on) grew since this earlier file]:FILE:_files'
      '--device-memory=[Say whether the job would fit on a card of this size. For a file that does not record its card, a size that it could have run on is taken as that card'\''s]:SIZE: '
      '--top=[Show the tables, with this many allocation sites and segments (with -v, 10)]:N: '
      '--max-peak=[Fail if the job'\''s peak of requested memory exceeds this]:SIZE: '
    ) ;;
    compare) own=(
      '*:FILE:_files'
      '--tolerance=[How much worse a figure may be before it counts as a regression or an outlier (default 5%)]:SHARE: '
    ) ;;
  esac
  _arguments $common $own
}

_gpuinfo "$@"
