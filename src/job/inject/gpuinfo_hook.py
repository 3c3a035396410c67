"""What `gpuinfo run` adds to a Python process: a memory hook on each thread that uses CuPy, and for `gpuinfo fit` a
hook on PyTorch's optimizers.

It imports neither, but waits until the job does. No failure here may reach the job: the report says that CuPy's arrays
are missing, and a trial runs to its end. Annotations are quoted, so that they need no import.
"""

import sys

TYPE_CHECKING = False  # importing typing would slow the start of every process
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def make_hook(hooks: "Any") -> "Any":
    """The methods are the tracer's: see pools/cupy.cpp."""
    import ctypes

    method = ctypes.PyDLL(None).gpuinfo_cupy_method
    method.argtypes, method.restype = [ctypes.c_char_p], ctypes.py_object
    hook = hooks.MemoryHook()
    hook.name = "gpuinfo"
    for name in "alloc_preprocess", "malloc_postprocess", "free_preprocess":
        setattr(hook, name, method(name.encode()))
    return hook


def import_cupys_hooks(hooks: "Any", execute: "Callable[[ModuleType], None]") -> None:
    """CuPy keeps each thread's hooks in a threading.local that this module makes. It gets a subclass instead, whose
    __init__ Python runs on each thread at its first use there."""
    import threading

    plain_local = threading.local
    made: "list[object]" = []
    hook: "Any" = None

    class LocalWithHook(plain_local):  # type: ignore[valid-type, misc]
        def __init__(self, *_: object, **__: object) -> None:
            if hook is None:
                made.append(self)
            elif self is made[0]:
                hooks.get_memory_hooks()[hook.name] = hook

    setattr(threading, "local", LocalWithHook)
    try:
        execute(hooks)
    finally:
        setattr(threading, "local", plain_local)
    try:
        import ctypes

        if len(made) == 1:  # or the hook would miss the frees of other threads, and make up leaks
            entered = make_hook(hooks)
            hooks.get_memory_hooks()[entered.name] = entered
            hook = entered
            ctypes.PyDLL(None).gpuinfo_cupy_is_watched()
    except Exception:
        pass


def import_optimizers(optimizers: "Any", execute: "Callable[[ModuleType], None]") -> None:
    execute(optimizers)
    try:
        import ctypes
        import weakref

        tracer = ctypes.CDLL(None)
        tracer.gpuinfo_wants_steps.restype, tracer.gpuinfo_note_step.argtypes = ctypes.c_bool, [ctypes.c_uint64]
        if not tracer.gpuinfo_wants_steps():
            return
        counts: "weakref.WeakKeyDictionary[object, int]" = weakref.WeakKeyDictionary()
        torch = sys.modules["torch"]

        def after_step(optimizer: object, *_: object) -> None:
            if hasattr(torch.compiler, "is_compiling") and torch.compiler.is_compiling():
                return  # torch.compile cannot trace the call below
            counts[optimizer] = counts.get(optimizer, 0) + 1
            tracer.gpuinfo_note_step(counts[optimizer])

        optimizers.register_optimizer_step_post_hook(after_step)
    except Exception:
        pass


IMPORTERS = {"cupy.cuda.memory_hook": import_cupys_hooks, "torch.optim.optimizer": import_optimizers}


class HooksFinder:
    """Wraps the imports of the modules in IMPORTERS. Each keeps its own loader."""

    def __init__(self) -> None:
        self.is_searching = False

    def find_spec(self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        if name not in IMPORTERS or self.is_searching:
            return None
        self.is_searching = True
        try:
            finders = (finder for finder in list(sys.meta_path) if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.is_searching = False
        loader: "Any" = spec and spec.loader
        if hasattr(loader, "exec_module") and hasattr(loader, "__dict__") and not isinstance(loader, type):
            execute = loader.exec_module
            loader.exec_module = lambda module: IMPORTERS[name](module, execute) if module.__name__ == name else execute(module)
        return spec


def install() -> None:
    sys.meta_path.insert(0, HooksFinder())
