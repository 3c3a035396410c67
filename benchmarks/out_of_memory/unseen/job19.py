"""Embed class names with a text model, then train an image model to match them."""

import os

import torch
import torch.nn.functional as F
from torchvision.models import resnet34
from transformers import T5Config, T5EncoderModel

FIX = os.environ.get("FIX") == "1"

with torch.device("cuda"):
    text_model = T5EncoderModel(T5Config(d_model=2048, d_ff=8192, num_layers=18, num_heads=32)).eval()
with torch.no_grad():
    names = torch.randint(2, 32000, (100, 8), device="cuda")
    prototypes = F.normalize(text_model(names).last_hidden_state.mean(dim=1), dim=1)
if FIX:
    del text_model

image_model = resnet34(num_classes=2048).cuda()
optimizer = torch.optim.AdamW(image_model.parameters(), lr=3e-4)
for step in range(6):
    images = torch.randn(80, 3, 224, 224).cuda()
    labels = torch.randint(100, (80,)).cuda()
    logits = 20 * F.normalize(image_model(images), dim=1) @ prototypes.T
    loss = F.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
