"""Train a tabular model, standardised with last season's statistics."""

import os

import torch
from torch import nn

FIX = os.environ.get("FIX") == "1"
FEATURES = 2048


def load_season(rows: int) -> torch.Tensor:
    return torch.randn(rows, FEATURES, device="cuda")


def statistics(rows: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.std_mean(load_season(rows))


std, mean = statistics(380_000)
if FIX:
    torch.cuda.empty_cache()

model = nn.Sequential(nn.Linear(FEATURES, 4096), nn.ReLU(), nn.Linear(4096, 1024), nn.ReLU(), nn.Linear(1024, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

table = load_season(460_000)
targets = torch.randn(len(table), 1, device="cuda")
for _ in range(50):
    rows = torch.randint(len(table), (512,), device="cuda")
    loss = nn.functional.mse_loss(model((table[rows] - mean) / std), targets[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("loss", loss.item())
