"""Train a classifier on randomly warped images."""

import os

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet18

FIX = os.environ.get("FIX") == "1"


class WarpedImages(Dataset):
    def __len__(self) -> int:
        return 768

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        image = torch.rand(1, 3, 160, 160).cuda()
        shift = (0.02 * torch.randn(1, 128, 128, 2)).cuda()
        axis = torch.linspace(-1, 1, 128, device="cuda")
        grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), dim=-1) + shift
        return F.grid_sample(image, grid, align_corners=False)[0].cpu(), index % 10


def main() -> None:
    model = resnet18(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = DataLoader(WarpedImages(), batch_size=16, num_workers=1 if FIX else 6, multiprocessing_context="spawn")
    for images, labels in loader:
        loss = F.cross_entropy(model(images.cuda()), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print("loss", loss.item())


if __name__ == "__main__":
    main()
