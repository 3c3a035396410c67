"""Serve a feed-forward ranking model at several batch sizes."""

import os

import torch
from torch import nn

FIX = os.environ.get("FIX") == "1"
BUCKETS = range(16384, 4096, -1024)

model = nn.Sequential(nn.Linear(256, 8192), nn.GELU(), nn.Linear(8192, 256), nn.GELU(), nn.Linear(256, 1)).cuda().eval()
features = torch.zeros(max(BUCKETS), 256, device="cuda")
runners = {}

with torch.no_grad():
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for size in BUCKETS:
            model(features[:size])
    torch.cuda.current_stream().wait_stream(stream)

    handle = torch.cuda.graph_pool_handle() if FIX else None
    for size in BUCKETS:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=handle, stream=stream):
            scores = model(features[:size])
        runners[size] = graph, scores

for candidates in (5000, 12000, 9100, 16000):
    graph, scores = runners[min(size for size in BUCKETS if size >= candidates)]
    features[:candidates].copy_(torch.randn(candidates, 256))
    graph.replay()
    print(candidates, scores[:candidates].max().item())
