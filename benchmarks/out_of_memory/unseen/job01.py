"""Score review pairs with a BERT cross-encoder."""

import os

import torch
from transformers import BertConfig, BertForSequenceClassification

FIX = os.environ.get("FIX") == "1"

with torch.device("cuda"):
    model = BertForSequenceClassification(BertConfig(num_labels=3))
model.eval()


def predict(input_ids: torch.Tensor) -> list[int]:
    logits = model(input_ids=input_ids.cuda()).logits
    return logits.argmax(dim=-1).tolist()


if FIX:
    predict = torch.no_grad()(predict)

reviews = torch.randint(1000, 30000, (192, 384))
predictions = []
for batch in reviews.split(48):
    predictions += predict(batch)
print(f"scored {len(predictions)} pairs")
