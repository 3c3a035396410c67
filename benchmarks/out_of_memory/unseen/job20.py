"""Train a language model on long documents with Lightning."""

import os

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

FIX = os.environ.get("FIX") == "1"


class LanguageModel(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        config = LlamaConfig(
            vocab_size=2000, hidden_size=512, intermediate_size=2048, num_hidden_layers=16, num_attention_heads=8
        )
        config.use_cache = False
        self.model = LlamaForCausalLM(config)
        if FIX:
            self.model.gradient_checkpointing_enable()

    def training_step(self, batch: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return self.model(input_ids=batch, labels=batch).loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-4)


documents = torch.randint(0, 2000, (12, 4096))
trainer = pl.Trainer(
    accelerator="gpu",
    devices=1,
    precision="bf16-mixed",
    max_epochs=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(LanguageModel(), DataLoader(documents, batch_size=4))
