"""Loads gpuinfo's hook, and then the sitecustomize that this file shadows.

Every Python that the job starts runs this file, so it has to be valid from 2.7 on.
"""

import os
import sys

if sys.version_info >= (3, 8):  # the oldest whose stacks the tracer reads
    try:
        import gpuinfo_hook

        gpuinfo_hook.install()
    except Exception:
        pass  # the report says that CuPy's arrays are missing

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
own_module = sys.modules.pop("sitecustomize")  # Python 2 clears the globals of a module that nothing refers to
__import__("sitecustomize")  # if there is none, Python ignores the ImportError as usual
