# shellcheck shell=bash
# Generated from the table of commands: cmake --build build --target manual

# Words are compared, never expanded. In a comma-separated list, the last item is completed.
_gpuinfo_offer() {
  local word listed=""
  [[ $current == *,* ]] && listed=${current%,*},
  for word in "$@"; do
    [[ $listed$word == "$current"* ]] && COMPREPLY+=("$listed$word")
  done
}

_gpuinfo_devices() {
  local selectors
  mapfile -t selectors < <("$1" devices --selectors --timeout 2s 2>/dev/null)
  _gpuinfo_offer "${selectors[@]}"
}

_gpuinfo_paths() {
  compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

_gpuinfo() {
  local current=$2 previous=$3 command="" word job_position=0
  COMPREPLY=()
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case $word in info | devices | memstat | memtest | burn | alloc-test | stream-test | bench | kernel | doctor | check | run | fit | snapshot | compare) command=${command:-$word} ;; esac
    [[ $word == -- || $job_position != 0 ]] && ((++job_position))
  done

  # After -- comes a program's name, and then the program's own arguments.
  case $command/$job_position in
    run/1) _gpuinfo_paths -c; return 0 ;;
    run/[1-9]*) _gpuinfo_paths -f; return 0 ;;
    fit/1) _gpuinfo_paths -c; return 0 ;;
    fit/[1-9]*) _gpuinfo_paths -f; return 0 ;;
  esac

  if [[ $current == -* ]]; then
    _gpuinfo_offer -d --device --format --json -o --output --timeout --hang-timeout --fail-on --color -v --verbose -q --quiet --log-calls --host-root -V --version -h --help
    case $command in
        devices) _gpuinfo_offer --sort --pick --min-free --expect-gpus --topology --selectors ;;
        memstat) _gpuinfo_offer --require-free --watch --count --full-commands ;;
        memtest) _gpuinfo_offer --level --size --tests --passes --duration --stop-on-error --seed --max-temperature --inject --self-test --list ;;
        burn) _gpuinfo_offer --duration --units --seed --max-temperature --no-wgmma --inject --self-test --list ;;
        alloc-test) _gpuinfo_offer --size --trace --threads --streams --iterations --step-size --buffers --seed ;;
        bench) _gpuinfo_offer --size --sweep --min --max --list ;;
        kernel) _gpuinfo_offer --name --signature --arg --grid --block --shared --save --guard --seed --option --arch --compile-only ;;
        doctor) _gpuinfo_offer --kernel-log ;;
        check) _gpuinfo_offer --level --expect-gpus --expect-nvlinks --require-idle --skip --since --kernel-log --max-temperature --max-retired-pages --max-remapped-rows --max-replays --max-gap ;;
        run) _gpuinfo_offer --max-peak --card --spill --spill-limit --guard --save --pid --no-pytorch --top ;;
        fit) _gpuinfo_offer --card --steps --from --to --multiple-of ;;
        snapshot) _gpuinfo_offer --pid --save --baseline --device-memory --top --max-peak ;;
        compare) _gpuinfo_offer --tolerance ;;
    esac
    return 0
  fi
  case $command/$previous in
    */-d | */--device) _gpuinfo_devices "$1" ;;
    */--format) _gpuinfo_offer table json junit prometheus html ;;
    */-o | */--output) _gpuinfo_paths -f ;;
    */--timeout) : ;;
    */--hang-timeout) : ;;
    */--fail-on) _gpuinfo_offer fail warn ;;
    */--color) _gpuinfo_offer auto always never ;;
    */--host-root) _gpuinfo_paths -d ;;
    devices/--sort) _gpuinfo_offer index cuda rank pci free ;;
    devices/--pick) : ;;
    devices/--min-free) : ;;
    devices/--expect-gpus) : ;;
    memstat/--require-free) : ;;
    memstat/--watch) : ;;
    memstat/--count) : ;;
    memtest/--level) _gpuinfo_offer quick standard thorough ;;
    memtest/--size) : ;;
    memtest/--tests) _gpuinfo_offer march coupling bus-toggle shared-memory registers l2 own-address moving-inversions walking-bits random modulo-20 block-move engine-move bursts retention ;;
    memtest/--passes) : ;;
    memtest/--duration) : ;;
    memtest/--seed) : ;;
    memtest/--max-temperature) : ;;
    memtest/--inject) : ;;
    burn/--duration) : ;;
    burn/--units) _gpuinfo_offer fp32 fp64 fp16 integer special convert shuffle atomic tensor.fp16 tensor.bf16 tensor.tf32 tensor.fp8 tensor.int8 tensor.fp64 ;;
    burn/--seed) : ;;
    burn/--max-temperature) : ;;
    burn/--inject) : ;;
    alloc-test/--size) : ;;
    alloc-test/--trace) _gpuinfo_paths -f ;;
    alloc-test/--threads) : ;;
    alloc-test/--streams) : ;;
    alloc-test/--iterations) : ;;
    alloc-test/--step-size) : ;;
    alloc-test/--buffers) : ;;
    alloc-test/--seed) : ;;
    bench/--size) : ;;
    bench/--min) : ;;
    bench/--max) : ;;
    kernel/--name) : ;;
    kernel/--signature) : ;;
    kernel/--arg) : ;;
    kernel/--grid) : ;;
    kernel/--block) : ;;
    kernel/--shared) : ;;
    kernel/--save) : ;;
    kernel/--guard) : ;;
    kernel/--seed) : ;;
    kernel/--option) : ;;
    kernel/--arch) : ;;
    doctor/--kernel-log) _gpuinfo_paths -f ;;
    check/--level) _gpuinfo_offer passive quick full ;;
    check/--expect-gpus) : ;;
    check/--expect-nvlinks) : ;;
    check/--skip) _gpuinfo_offer driver.nvml health health.ecc health.row_remapping health.retired_pages health.sram health.recovery health.repair health.inforom health.xid node node.kernel_log health.slowdown health.temperature health.power_limit health.fabric health.nvlink health.idle pcie pcie.replays node.gpu_count node.distinct_gpus load load.ecc load.row_remapping load.retired_pages load.recovery load.slowdown load.temperature load.xid memtest memtest.data memtest.shared_memory memtest.registers memtest.cache memtest.coverage stream stream.order stream.events stream.legacy stream.per_thread stream.callbacks stream.graph stream.pool_reuse stream.copy_data stream.non_blocking stream.concurrent_kernels stream.priority stream.copy_overlap stream.both_directions bench bench.memory bench.transfer bench.compute bench.latency bench.outlier pcie.link burn burn.results burn.rate burn.sm_speed burn.clock burn.outlier bench.peer bench.peer_rate ;;
    check/--since) : ;;
    check/--kernel-log) _gpuinfo_paths -f ;;
    check/--max-temperature) : ;;
    check/--max-retired-pages) : ;;
    check/--max-remapped-rows) : ;;
    check/--max-replays) : ;;
    check/--max-gap) : ;;
    run/--max-peak) : ;;
    run/--card) : ;;
    run/--spill-limit) : ;;
    run/--save) _gpuinfo_paths -f ;;
    run/--pid) : ;;
    run/--top) : ;;
    fit/--card) : ;;
    fit/--steps) : ;;
    fit/--from) : ;;
    fit/--to) : ;;
    fit/--multiple-of) : ;;
    snapshot/--pid) : ;;
    snapshot/--save) _gpuinfo_paths -f ;;
    snapshot/--baseline) _gpuinfo_paths -f ;;
    snapshot/--device-memory) : ;;
    snapshot/--top) : ;;
    snapshot/--max-peak) : ;;
    compare/--tolerance) : ;;
    bench/*) _gpuinfo_offer memory memory.read memory.write memory.copy memory.triad transfer host_to_device host_to_device.pinned device_to_host device_to_host.pinned bidirectional bidirectional.pinned host_to_device.pageable device_to_host.pageable bidirectional.pageable peer peer.copy latency latency.launch latency.copy_to_device latency.copy_to_host latency.l1 latency.l2 latency.dram compute compute.fp32 compute.fp64 compute.tensor.fp16 compute.tensor.bf16 compute.tensor.tf32 compute.tensor.fp8 compute.tensor.int8 compute.tensor.fp64 ;;
    kernel/*) _gpuinfo_paths -f ;;
    run/*) _gpuinfo_paths -f ;;
    fit/*) _gpuinfo_paths -f ;;
    snapshot/*) _gpuinfo_paths -f ;;
    compare/*) _gpuinfo_paths -f ;;
    /*) _gpuinfo_offer info devices memstat memtest burn alloc-test stream-test bench kernel doctor check run fit snapshot compare ;;
  esac
  return 0
}

complete -F _gpuinfo gpuinfo
