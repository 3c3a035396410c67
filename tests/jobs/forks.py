"""Two children of one fork run different code at the same addresses."""

import os

import torch

for size in 1000, 2000:
    if os.fork() == 0:
        exec(compile("kept = torch.empty(size)", f"/made/{size}.py", "exec"))
        os._exit(0)
    os.wait()
