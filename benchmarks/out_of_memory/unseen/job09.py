"""Train a denoising autoencoder with Lightning."""

import os

import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader

FIX = os.environ.get("FIX") == "1"


class Denoiser(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 64, 3, padding=1))
        self.decoder = nn.Sequential(nn.ReLU(), nn.Conv2d(64, 1, 3, padding=1))
        self.codes = []

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        code = self.encoder(batch + 0.1 * torch.randn_like(batch))
        self.codes.append(code.detach().mean() if FIX else code.detach())
        return nn.functional.mse_loss(self.decoder(code), batch)

    def on_train_epoch_end(self) -> None:
        self.log("mean_code", torch.stack([code.mean() for code in self.codes]).mean())
        self.codes.clear()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


trainer = pl.Trainer(
    accelerator="gpu", devices=1, max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(Denoiser(), DataLoader(torch.rand(6400, 1, 64, 64), batch_size=32))
