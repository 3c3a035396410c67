"""Train a ResNet-50 on product photos."""

import argparse
import os

import torch
import torchvision

FIX = os.environ.get("FIX") == "1"

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=24 if FIX else 128)
parser.add_argument("--steps", type=int, default=6)
args = parser.parse_args()

device = torch.device("cuda")
net = torchvision.models.resnet50(num_classes=120).to(device)
criterion = torch.nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)

net.train()
for i in range(args.steps):
    inputs = torch.randn(args.batch_size, 3, 224, 224).to(device)
    labels = torch.randint(120, (args.batch_size,)).to(device)
    optimizer.zero_grad()
    outputs = net(inputs)
    loss = criterion(outputs, labels)
    loss.backward()
    optimizer.step()
    print(f"[{i + 1}/{args.steps}] loss {loss.item():.3f}")
