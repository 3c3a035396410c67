"""Find each catalogue item's closest neighbours by cosine similarity."""

import os

import torch
import torch.nn.functional as F

FIX = os.environ.get("FIX") == "1"


def neighbours(queries: torch.Tensor, index: torch.Tensor, k: int = 10) -> torch.Tensor:
    similarity = queries @ index.T
    return similarity.topk(k, dim=1).indices.cpu()


encoder = torch.nn.Sequential(torch.nn.Linear(300, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 384)).cuda().eval()
catalogue = torch.randn(48_000, 300)

with torch.no_grad():
    embeddings = torch.cat([F.normalize(encoder(batch.cuda()), dim=1) for batch in catalogue.split(4000)])
    if FIX:
        closest = torch.cat([neighbours(part, embeddings) for part in embeddings.split(2000)])
    else:
        closest = neighbours(embeddings, embeddings)
print(closest.shape)
