"""Answer a set of prompts with a small Llama."""

import os

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

FIX = os.environ.get("FIX") == "1"

config = LlamaConfig(
    vocab_size=8000, hidden_size=2048, intermediate_size=4096, num_hidden_layers=12, num_attention_heads=16
)
with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, attn_implementation="eager").eval()

prompts = torch.randint(3, 8000, (192, 16), device="cuda")
answers = []
for batch in prompts.split(64 if FIX else 192):
    output = model.generate(
        batch,
        attention_mask=torch.ones_like(batch),
        max_new_tokens=256,
        do_sample=False,
        eos_token_id=None,
        pad_token_id=0,
    )
    answers += output.tolist()
print(len(answers), "answers of", len(answers[0]), "tokens")
