"""test_frameworks.py GPUINFO: runs real PyTorch, CuPy and JAX under `gpuinfo run`. Exits 77 without them or a GPU."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GPUINFO = sys.argv.pop(1)
JOBS = Path(__file__).with_name("jobs.py")
MiB = 1 << 20
TRAINING = ["compiled", "graphed", "plain", "expandable", "checkpointed", "workers", "profiled", "own_history", "streams"]
OTHERS = ["jax_arrays", "ranks", "spike_and_churn", "killed", "over_its_share", "async_backend", "leaking_server", "caching_server", "cupy_threads", "numba_array"]
SPILLING = ["heavy", "heavy_expandable", "heavy_async", "heavy_graph", "heavy_cupy", "heavy_jax"]
OPTIONS = {"sizes": ["--card", "4GiB"]} | {name: ["--card", "2GiB", "--spill"] for name in SPILLING}


def line_of(remark):
    return next(number for number, line in enumerate(JOBS.read_text().splitlines(), 1) if line.endswith("# " + remark))


class Run:
    """A job, alone and under `run`."""

    def __init__(self, name):
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
        command = [sys.executable, *(launcher if name == "ranks" else []), JOBS, name]
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            watched = [GPUINFO, "run", "-q", "-o", file.name, *OPTIONS.get(name, []), "--", *command]
            both = [subprocess.Popen(each, stdout=subprocess.PIPE, text=True) for each in (["true"] if name == "sizes" else command, watched)]
            self.alone, self.printed = (json.loads(each.communicate()[0] or "{}") for each in both)
            self.codes = [each.returncode if each.returncode >= 0 else 128 - each.returncode for each in both]
            self.report = json.loads(Path(file.name).read_text())
        self.gpu = self.report["devices"][0]
        self.checks = {check["id"] for check in self.report["checks"]}

    def pool(self, name):
        return next(pool for pool in self.gpu["pools"] if pool["name"] == name)


class Frameworks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with ThreadPoolExecutor(7) as threads:
            names = [*TRAINING, *OTHERS, *OPTIONS]
            cls.runs = dict(zip(names, threads.map(Run, names)))
        cls.sizes = cls.runs.pop("sizes")

    def test_each_job_does_as_alone_and_is_seen_whole(self):
        for name, run in self.runs.items():
            with self.subTest(name):
                self.assertEqual(run.codes, [137, 137] if name == "killed" else [0, 0])
                self.assertEqual(run.printed.get("result"), run.alone.get("result"))
                self.assertEqual(run.checks & {"run.driver_view", "run.pytorch_view", "run.pool_view", "run.python_stacks"}, set())
                self.assertEqual("run.leak" in run.checks, name == "leaking_server")

    def test_peaks_equal_pytorchs_own(self):
        for name in [*TRAINING, "ranks"]:
            with self.subTest(name):
                run = self.runs[name]
                pool = next(pool for pool in run.gpu["pools"] if not pool["rank"])
                self.assertEqual({key: pool[key] for key in run.printed["counters"]}, run.printed["counters"])
        self.assertEqual({pool["rank"] for pool in self.runs["ranks"].gpu["pools"]}, {0, 1})

    def test_gradients_and_optimizer_state_have_their_lines(self):
        held = {site["line"]: site["peak_bytes"] for site in self.runs["plain"].gpu["pytorch"]["sites"]}
        weights = 4 * 2049 * 2048 * 4
        self.assertGreaterEqual(held[line_of("backward")], weights)
        self.assertGreaterEqual(held[line_of("step")], 2 * weights)

    def test_segments_are_known_for_what_they_are(self):
        self.assertTrue(self.runs["expandable"].gpu["pytorch"]["expandable_segments"])
        self.assertGreater(self.runs["graphed"].gpu["pytorch"]["private_pool_bytes"], 0)
        self.assertEqual(self.runs["plain"].gpu["pytorch"]["private_pool_bytes"], 0)

    def test_an_early_spike_outlasts_resets_churn_and_sigkill(self):
        for name in "spike_and_churn", "killed", "async_backend":
            with self.subTest(name):
                pool = self.runs[name].pool("pytorch")
                self.assertEqual(pool["peak_requested_bytes"], 700 * MiB + 1004)
                self.assertEqual(pool["sites"][0]["line"], line_of("spike"))
                self.assertEqual(self.runs[name].gpu["ledger"]["tensors_bytes"], 700 * MiB + 1004)

    def test_pytorchs_own_limit_is_a_failure(self):
        for name in "over_its_share", "async_backend":
            with self.subTest(name):
                [failure] = self.runs[name].pool("pytorch")["out_of_memory"]
                self.assertEqual((failure["requested_bytes"], failure["line"]), (3000 * MiB, line_of("refused")))

    def test_a_servers_leak_has_its_line_and_rate(self):
        leak = self.runs["leaking_server"].gpu["leak"]
        self.assertEqual(leak["line"], line_of("answer"))
        self.assertTrue(0 < leak["bytes_per_second"] <= 500 * 64 * 512 * 4)

    def test_cupy_on_every_thread(self):
        run = self.runs["cupy_threads"]
        pool = run.pool("cupy")
        self.assertEqual((pool["sites"][0]["line"], pool["sites"][0]["peak_bytes"]), (line_of("thread"), 300 * MiB + 1))
        self.assertLess(pool["peak_requested_bytes"], 301 * MiB)
        failure = run.gpu["out_of_memory"][-1]
        self.assertEqual((failure["requested_bytes"], failure["line"]), (900 * MiB, line_of("over CuPy's limit")))

    def test_jax_inside_its_preallocation(self):
        run = self.runs["jax_arrays"]
        pool = run.pool("jax")
        self.assertEqual(run.printed["result"], [6.0, [True, True]])
        self.assertEqual(pool["peak_allocated_bytes"], run.printed["counters"]["peak_allocated_bytes"])
        self.assertAlmostEqual(pool["peak_requested_bytes"], 1280 * MiB, delta=MiB)
        self.assertEqual([site["line"] for site in pool["sites"][:2]], [line_of("large"), line_of("update")])
        self.assertEqual([failure["line"] for failure in pool["out_of_memory"]], [line_of("output"), line_of("temporaries")])
        self.assertEqual(pool["out_of_memory"][0]["requested_bytes"], 8000 * MiB)

    def test_the_allocators_model_agrees_with_the_real_ones(self):
        for name in *TRAINING, "ranks", "cupy_threads", "heavy", "heavy_expandable", "heavy_cupy":
            with self.subTest(name):
                self.assertEqual(self.runs[name].gpu["needed_basis"], "replayed")

    def test_every_library_sees_the_card_and_runs_out_on_it(self):
        seen = self.sizes.printed["result"]
        self.assertEqual(seen["sizes"], [4096 * MiB] * 4)
        self.assertAlmostEqual(seen["jax_limit"], 3072 * MiB, delta=4 * MiB)
        self.assertEqual(len(seen["messages"]), 3)
        self.assertIn("total capacity of 4.00 GiB", seen["messages"][0])

    def test_what_does_not_fit_spills_and_counts_towards_the_need(self):
        for name in SPILLING:
            with self.subTest(name):
                gpu = self.runs[name].gpu
                self.assertGreater(gpu["peak_spilled_bytes"], 500 * MiB)
                self.assertGreater(gpu["needed_bytes"], 2500 * MiB)

    def test_any_driver_call_has_its_python_line(self):
        site = self.runs["numba_array"].gpu["sites"][0]
        self.assertEqual((site["line"], site["peak_bytes"]), (line_of("numba"), 200 * MiB))


if __name__ == "__main__":
    has_gpu = subprocess.run([GPUINFO, "-q", "info"], capture_output=True).returncode == 0
    if not has_gpu or not all(map(importlib.util.find_spec, ("torch", "cupy", "jax", "numba"))):
        sys.exit(77)
    unittest.main()
