"""What `gpuinfo run` adds to a Python process: PyTorch's memory history, and CuPy's Python lines.

It imports neither library and does not start CUDA: it waits until the job does. No failure here may reach the job.
Annotations are quoted, so that they need no import.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any

HERE = os.path.dirname(os.path.abspath(__file__))
FOLDER = os.path.dirname(HERE)
HISTORY_ENTRIES = 200_000  # about 1 KB each
SEPARATOR = "\x1f"


class PytorchHistory:
    """Writes PID-TIME.notes, and the snapshots PID-TIME.failure and .exit, each with a .counters file of peaks."""

    def __init__(self, torch: "Any") -> None:
        self.torch = torch
        self.pid = 0  # of the process that started CUDA; a child of fork must not save its parent's history
        self.stem = ""
        self.is_users = False
        self.next_save = 0.0
        self.failures = 0
        self.record = torch.cuda.memory._record_memory_history
        for name in ("_record_memory_history_impl", "_record_memory_history_legacy"):
            if hasattr(torch.cuda.memory, name):
                setattr(torch.cuda.memory, name, self.giving_way(getattr(torch.cuda.memory, name)))
        torch.cuda._lazy_call(self.start)

    def giving_way(self, record: "Callable[..., Any]") -> "Callable[..., Any]":
        """Stops our history when the job starts its own, which then begins empty and with the job's settings."""
        import functools

        @functools.wraps(record)
        def record_for_job(*arguments: "Any", **options: "Any") -> "Any":
            was_ours = self.pid != 0 and not self.is_users
            self.is_users = True
            if was_ours:
                self.attempt(lambda: self.record(None))
            return record(*arguments, **options)

        return record_for_job

    def start(self) -> None:
        import atexit
        import threading
        import time

        self.pid = os.getpid()
        self.stem = os.path.join(FOLDER, f"{self.pid}-{int(time.time() * 1e9)}")
        self.note("rank", os.environ.get("RANK", ""))
        atexit.register(self.save_at_exit)
        leave = os._exit

        def save_and_leave(status: int) -> "Any":
            # A watchdog thread exits because another is stuck, perhaps with the allocator's lock, which saving needs.
            if threading.current_thread() is threading.main_thread():
                self.save_at_exit()
            leave(status)

        os._exit = save_and_leave  # multiprocessing ends its children with os._exit, which skips atexit
        self.attempt(self.switch_on)

    def switch_on(self) -> None:
        if not self.is_users:
            # No stacks on frees: capturing one swallows the exception that checkpointing uses to end a recomputation.
            self.is_users, self.pid = True, 0
            try:
                self.record("all", context="alloc", stacks="python", max_entries=HISTORY_ENTRIES)
            finally:
                self.is_users, self.pid = False, os.getpid()
        self.torch._C._cuda_attach_out_of_memory_observer(self.save_on_failure)

    def save_on_failure(self, *_: int) -> None:
        """A job that probes for its batch size fails often, so after two saves, saving gets at most 5% of the time."""
        import time

        self.failures += 1
        started = time.monotonic()
        if self.failures <= 2 or started >= self.next_save:
            self.attempt(lambda: self.save("failure"))
            self.next_save = started + 20 * (time.monotonic() - started)

    def save_at_exit(self) -> None:
        if os.getpid() == self.pid:
            self.attempt(lambda: self.save("exit"))
            keep_death_by_interrupt()

    def save(self, occasion: str) -> None:
        import pickle

        cuda = self.torch.cuda
        lines = []
        for device in range(cuda.device_count()):
            counters = cuda.memory_stats(device)
            peaks = [counters.get(f"{kind}_bytes.all.peak", 0) for kind in ("requested", "allocated", "reserved")]
            lines.append(" ".join(map(str, [device, *peaks])) + "\n")
        for suffix, contents in (".counters", "".join(lines).encode()), ("", pickle.dumps(cuda.memory._snapshot())):
            with open(self.stem + ".draft", "wb") as draft:
                draft.write(contents)
            os.replace(draft.name, f"{self.stem}.{occasion}{suffix}")

    def attempt(self, work: "Callable[[], object]") -> None:
        try:
            work()
        except Exception as error:
            self.note("error", f"{type(error).__name__}: {error}".splitlines()[0])

    def note(self, key: str, text: str) -> None:
        try:
            with open(self.stem + ".notes", "a", encoding="utf-8", errors="replace") as notes:
                notes.write(f"{key} {text}\n")
        except OSError:
            pass  # gpuinfo has gone


def keep_death_by_interrupt() -> None:
    """After an unhandled KeyboardInterrupt, Python ends itself with SIGINT. But it forgets to if any code is evaluated
    from a string meanwhile, as an import may do. Evaluating a string that raises the exception reminds it."""
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        try:
            exec("raise KeyboardInterrupt")
        except KeyboardInterrupt:
            pass


def name_cupy_lines(cupy: "Any") -> None:
    """Tells the tracer the Python stack whenever CuPy's pool goes to the driver, on the thread that imported CuPy."""
    import ctypes

    set_frames = ctypes.CDLL(os.path.join(FOLDER, "libgpuinfo-tracer.so")).gpuinfo_set_python_frames
    set_frames.argtypes, set_frames.restype = [ctypes.c_char_p], None

    class PythonLines(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "gpuinfo"

        def alloc_preprocess(self, **_: int) -> None:
            fields: list[str] = []
            frame: FrameType | None = sys._getframe().f_back
            while frame is not None and len(fields) < 3 * 64:
                fields += frame.f_code.co_filename, str(frame.f_lineno), frame.f_code.co_name
                frame = frame.f_back
            self.frames = (SEPARATOR.join(fields) + SEPARATOR).encode(errors="replace")
            set_frames(self.frames)

        def alloc_postprocess(self, **_: int) -> None:
            set_frames(None)

    PythonLines().__enter__()


class AfterImport:
    """Runs a function once a module has been imported. The module keeps its own loader."""

    def __init__(self, actions: "dict[str, Callable[[Any], object]]") -> None:
        self.actions = actions

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        if name not in self.actions:
            return None
        action = self.actions.pop(name)  # or the search below would recurse into this finder
        try:
            finders = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.actions[name] = action  # the caller may only be probing, and import the module later
        loader: "Any" = spec and spec.loader
        if not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__") or isinstance(loader, type):
            return spec
        execute = loader.exec_module

        def execute_and_act(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name and name in self.actions:
                try:
                    self.actions.pop(name)(module)
                except Exception:
                    pass  # the report says that the view is missing

        loader.exec_module = execute_and_act
        return spec


def install() -> None:
    sys.meta_path.insert(0, AfterImport({"torch": PytorchHistory, "cupy": name_cupy_lines}))
