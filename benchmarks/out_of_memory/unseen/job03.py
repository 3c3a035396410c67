"""Fine-tune GPT-2 large on short support messages."""

import os
import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

FIX = os.environ.get("FIX") == "1"

with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config(n_embd=1280, n_layer=36, n_head=20, use_cache=False))

if FIX:
    model.requires_grad_(False)
    model.transformer.h[-4:].requires_grad_(True)

messages = [{"input_ids": ids, "labels": ids} for ids in torch.randint(0, 50000, (8, 48))]

with tempfile.TemporaryDirectory() as output_dir:
    arguments = TrainingArguments(
        output_dir=output_dir,
        per_device_train_batch_size=1,
        num_train_epochs=1,
        learning_rate=2e-5,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    Trainer(model=model, args=arguments, train_dataset=messages).train()
