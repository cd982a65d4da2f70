"""Embeddings and speed of an encoder's original implementation, for `encoder_parity`.

`python torch_encoders.py REPOSITORY ROWS.json OUT.npz` needs `sentence-transformers`,
`transformers` and `timm`, which may be in an environment of their own.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

SIDE, BATCH = 224, 8
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "f")
Encode = Callable[[list[str]], np.ndarray]


def text_encoder(repository: str) -> Encode:
    """sentence-transformers, which sorts by length too."""
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(repository, device="cpu", model_kwargs={"dtype": "float32"}).encode


def picture_encoder(repository: str) -> Encode:
    """timm or transformers, on pictures squeezed as ours are, and pooled as ours are."""
    import timm
    from transformers import AutoModel

    by_timm = repository.startswith("timm/")
    if by_timm:
        model = timm.create_model(f"hf-hub:{repository}", pretrained=True, num_classes=0).eval()
    else:
        model = AutoModel.from_pretrained(repository).eval()

    def embed(paths: list[str]) -> torch.Tensor:
        images = [Image.open(path).convert("RGB").resize((SIDE, SIDE)) for path in paths]
        pixels = (np.array(images, "f") / 255 - MEAN) / DEVIATION
        outputs = model(torch.from_numpy(pixels).permute(0, 3, 1, 2))
        if by_timm:
            return outputs
        parts = outputs.last_hidden_state[:, 0], outputs.last_hidden_state[:, 1:].mean(1)
        return torch.cat([torch.nn.functional.normalize(part) for part in parts], 1)

    return partial(in_batches, embed)


def siglip_encoder(repository: str) -> Encode:
    """SigLIP's own processor and towers. The rows are paths of pictures, or else texts."""
    from transformers import AutoModel, AutoProcessor

    model, prepare = (kind.from_pretrained(repository) for kind in (AutoModel, AutoProcessor))

    def embed(rows: list[str]) -> torch.Tensor:
        if os.path.isfile(rows[0]):
            images = [Image.open(path).convert("RGB") for path in rows]
            return model.vision_model(**prepare(images=images, return_tensors="pt")).pooler_output
        ids = prepare(text=rows, padding="max_length", truncation=True, return_tensors="pt")
        return model.text_model(ids["input_ids"]).pooler_output

    return partial(in_batches, embed)


def in_batches(embed: Callable[[list[str]], torch.Tensor], rows: list[str]) -> np.ndarray:
    """Embed a few rows at a time."""
    with torch.inference_mode():
        return np.concatenate([embed(rows[i : i + BATCH]) for i in range(0, len(rows), BATCH)])


def main(repository: str, rows_path: str, out: str) -> None:
    """Write the `embeddings` of the rows, and the `seconds` that they took after a warm-up."""
    rows = json.loads(Path(rows_path).read_bytes())
    is_text = not os.path.isfile(rows[0])
    usual = text_encoder if is_text else picture_encoder
    encode = (siglip_encoder if "siglip" in repository else usual)(repository)
    encode(rows[:16])
    started = time.perf_counter()
    embeddings = encode(rows)
    np.savez(out, embeddings=embeddings, seconds=time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
