#!/usr/bin/env python3
"""Build five architectures that are not in the corpus, for `judge.py`.

usage: unseen.py DIR [NAME...]      models already in DIR are kept
"""

from pathlib import Path

import corpus
from corpus import Builder, Feeds, language, timm_model, torchvision_model, vision


def whisper_encoder(path: Path) -> Feeds:
    import transformers

    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
    feeds = {"input_features": corpus.normal(1, 80, 3000)}
    return corpus.export(model.encoder, feeds, path, dynamic={0: "batch"}, dynamo=False)


MODELS: dict[str, Builder] = {
    "convnext-atto": vision(timm_model("convnext_atto"), batch=2),
    "mobilenet-v3": vision(torchvision_model("mobilenet_v3_large"), fold=False),
    "mobilevit-xxs": vision(timm_model("mobilevit_xxs"), size=256, dynamo=True),
    "t5-encoder": language("google-t5/t5-small", dynamo=False, loader="T5EncoderModel"),
    "whisper-encoder": whisper_encoder,
}

if __name__ == "__main__":
    corpus.main(MODELS)
