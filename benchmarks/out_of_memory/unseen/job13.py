"""Classify support tickets with a transformer encoder."""

import os
import random

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

FIX = os.environ.get("FIX") == "1"

random.seed(3)
lengths = [random.randint(60, 160) for _ in range(1280)]
lengths[901] = 2900
tickets = [torch.randint(1, 20000, (length,)) for length in lengths]


def collate(batch: list[torch.Tensor]) -> torch.Tensor:
    if FIX:
        batch = [tokens[:256] for tokens in batch]
    return pad_sequence(batch, batch_first=True)


embedding = nn.Embedding(20000, 512, padding_idx=0)
encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True), 6)
head = nn.Linear(512, 12)
model = nn.ModuleList([embedding, encoder, head]).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

for step, tokens in enumerate(torch.utils.data.DataLoader(tickets, batch_size=32, collate_fn=collate)):
    tokens = tokens.cuda()
    logits = head(encoder(embedding(tokens)).mean(dim=1))
    loss = nn.functional.cross_entropy(logits, tokens[:, 0] % 12)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(step, loss.item())
