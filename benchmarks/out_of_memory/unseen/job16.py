"""Data-parallel training of a sensor model, started by torchrun."""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FIX = os.environ.get("FIX") == "1"

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
net = nn.Sequential(nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1)).cuda()
model = DistributedDataParallel(net)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)


def readings(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(rows, 64, device="cuda")
    return x, x.sum(dim=1, keepdim=True).sin()


steps, total_error = 200, 0.0
for _ in range(steps):
    x, y = readings(1024)
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    x, y = readings(4096)
    error = nn.functional.l1_loss(net(x), y)
    total_error += error.item() if FIX else error

if dist.get_rank() == 0:
    print(f"mean held-out error {total_error / steps:.4f}")
dist.destroy_process_group()
