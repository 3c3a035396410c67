"""Compute the perplexity of a passage under a Qwen2 model."""

import os

import torch
from transformers import AutoModelForCausalLM, Qwen2Config

FIX = os.environ.get("FIX") == "1"

config = Qwen2Config(
    vocab_size=151936,
    hidden_size=1536,
    intermediate_size=8960,
    num_hidden_layers=28,
    num_attention_heads=12,
    num_key_value_heads=2,
    tie_word_embeddings=True,
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16 if FIX else torch.float32)
model.eval()

passage = torch.randint(0, 150000, (1, 64), device="cuda")
with torch.inference_mode():
    print("perplexity", model(passage, labels=passage).loss.exp().item())
