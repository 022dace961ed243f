#!/usr/bin/env python3
"""Build small, seeded transformers as people export them: NAME.onnx, with inputs in NAME.CASE.npz.

usage: attention_models.py DIR [NAME...]      models already in DIR are kept
Every case is checked, and all but the padded ones are timed. A name ends in its exporter: ts (TorchScript) or dy (dynamo).
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from torch import Tensor

Feeds = dict[str, np.ndarray]
Cases = dict[str, Feeds]
Axes = dict[str, dict[int, str]]
LAYERS, VOCAB = 4, 2048


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def tokens(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(3, 1000, shape)


def seeded(kind: str, config: str, **options: Any) -> torch.nn.Module:
    """Random weights, with norms and biases that are all distinct."""
    torch.manual_seed(0)
    net = getattr(transformers, kind)(getattr(transformers, config + "Config")(**options)).eval()
    with torch.no_grad():
        for weight in (weight for weight in net.parameters() if weight.ndim == 1):
            weight.add_(0.1 * torch.randn_like(weight))
    return net


def export(net: torch.nn.Module, call: Callable, feeds: Feeds, outputs: list[str], axes: Axes, path: Path,
           opset: int | None = None) -> None:
    class Flat(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = net

        def forward(self, *args: Tensor) -> Any:
            return call(*args)

    args, names = tuple(map(torch.from_numpy, feeds.values())), {"input_names": list(feeds), "output_names": outputs}
    with torch.no_grad():
        if "-dy" in path.stem:
            shapes = (tuple(axes.get(name) for name in feeds),)
            torch.onnx.export(Flat().eval(), args, **names, dynamic_shapes=shapes, opset_version=opset, verbose=False).save(path)
        else:
            torch.onnx.export(Flat().eval(), args, path, **names, dynamic_axes=axes, dynamo=False, opset_version=opset or 17)


def filled(past: tuple) -> transformers.DynamicCache:
    cache = transformers.DynamicCache()
    for index, (key, value) in enumerate(zip(past[::2], past[1::2])):
        cache.update(key, value, index)
        cache.layers[index].keys, cache.layers[index].values = key, value
    return cache


def contents(cache: transformers.DynamicCache) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def decoder_cases(heads: int, dtype: type = np.float32) -> Cases:
    def feeds(batch: int, new: int, past: int, padding: int = 0) -> Feeds:
        mask = np.ones((batch, past + new), np.int64)
        mask[-1, :padding] = 0
        names = [f"past_key_values.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
        caches = {name: normal(batch, heads, past, 64, seed=seed).astype(dtype) for seed, name in enumerate(names)}
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, past:].copy()
        return {"input_ids": tokens(batch, new), "attention_mask": mask, "position_ids": positions} | caches

    return {"prefill": feeds(1, 128, 0), "step": feeds(1, 1, 512), "padded": feeds(2, 5, 7, 3), "padded-prompt": feeds(2, 6, 0, 2)}


def decoder(net: torch.nn.Module, heads: int, path: Path, dtype: type = np.float32, opset: int | None = None) -> Cases:
    def call(ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        out = net(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=filled(past), use_cache=True)
        return out.logits, *contents(out.past_key_values)

    cases = decoder_cases(heads, dtype)
    pasts = [name for name in cases["padded"] if name.startswith("past")]
    presents = [name.replace("past_key_values", "present") for name in pasts]
    axes = {name: {0: "batch", 1: "new"} for name in ("input_ids", "position_ids", "logits")}
    axes |= {name: {0: "batch", 2: "past"} for name in pasts} | {name: {0: "batch", 2: "total"} for name in presents}
    export(net, call, cases["padded"], ["logits", *presents], axes | {"attention_mask": {0: "batch", 1: "total"}}, path, opset)
    return cases


def llama(path: Path, family: str = "Llama", attention: str = "sdpa", half: bool = False, opset: int | None = None,
          **options: Any) -> Cases:
    options = {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 64, "tie_word_embeddings": False} | options
    net = seeded(family + "ForCausalLM", family, vocab_size=VOCAB, hidden_size=512, intermediate_size=1408,
                 num_hidden_layers=LAYERS, max_position_embeddings=2048, attn_implementation=attention, **options)
    return decoder(net.half() if half else net, options["num_key_value_heads"], path, np.float16 if half else np.float32, opset)


def int4(path: Path, source: Callable[[Path], Cases]) -> Cases:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    cases = source(path)
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return cases


def gpt2(path: Path, attention: str = "eager") -> Cases:
    return decoder(seeded("GPT2LMHeadModel", "GPT2", vocab_size=VOCAB, n_embd=512, n_layer=LAYERS, n_head=8,
                          bos_token_id=0, eos_token_id=0, attn_implementation=attention), 8, path)


def encoder(path: Path, family: str = "Bert", attention: str = "sdpa", **options: Any) -> Cases:
    def feeds(batch: int, length: int) -> Feeds:
        mask = np.ones((batch, length), np.int64)
        mask[-1, -3:] = 0
        return {"input_ids": tokens(batch, length), "attention_mask": mask, "token_type_ids": tokens(batch, length) % 2}

    def call(ids: Tensor, mask: Tensor, types: Tensor) -> Tensor:
        return net(input_ids=ids, attention_mask=mask, token_type_ids=types).last_hidden_state

    net = seeded(family + "Model", family, vocab_size=VOCAB, hidden_size=384, intermediate_size=1536, num_hidden_layers=LAYERS,
                 num_attention_heads=12, attn_implementation=attention, **options)
    export(net, call, feeds(2, 9), ["y"], {name: {0: "batch", 1: "length"} for name in (*feeds(1, 4), "y")}, path)
    return {"short": feeds(1, 128), "long": feeds(1, 510), "padded": feeds(2, 9)}


def vision(path: Path, kind: str = "ViTModel", config: str = "ViT", attention: str = "sdpa") -> Cases:
    net = seeded(kind, config, hidden_size=384, intermediate_size=1536, num_hidden_layers=LAYERS, num_attention_heads=6,
                 patch_size=16, attn_implementation=attention)
    export(net, lambda x: net(pixel_values=x).last_hidden_state, {"x": normal(2, 3, 224, 224)}, ["y"], {n: {0: "batch"} for n in "xy"}, path)
    return {"image": {"x": normal(1, 3, 224, 224)}, "padded": {"x": normal(3, 3, 224, 224)}}


def whisper(path: Path) -> Cases:
    """The decoder: its own keys grow, and those of the cross attention over 1,500 frames are inputs."""
    net = seeded("WhisperForConditionalGeneration", "Whisper", vocab_size=VOCAB, d_model=384, decoder_layers=LAYERS,
                 encoder_layers=1, decoder_attention_heads=6, encoder_attention_heads=6, max_target_positions=640,
                 pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1, attn_implementation="sdpa")
    names = [f"past_key_values.{layer}.{side}.{part}" for side in ("decoder", "encoder") for layer in range(LAYERS) for part in ("key", "value")]

    def feeds(batch: int, new: int, past: int, frames: int) -> Feeds:
        caches = {name: normal(batch, 6, past if "decoder" in name else frames, 64, seed=seed) for seed, name in enumerate(names)}
        return {"input_ids": tokens(batch, new)} | caches

    def call(ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        own, cross = filled(past[:2 * LAYERS]), filled(past[2 * LAYERS:])
        out = net.model.decoder(input_ids=ids, encoder_hidden_states=past[0].new_zeros(1, 1, 384),
                                past_key_values=transformers.EncoderDecoderCache(own, cross), use_cache=True)
        return net.proj_out(out.last_hidden_state), *contents(own)

    presents = [name.replace("past_key_values", "present") for name in names[:2 * LAYERS]]
    axes = {name: {0: "batch", 2: "past" if "decoder" in name else "frames"} for name in names}
    axes |= {name: {0: "batch", 2: "total"} for name in presents} | {name: {0: "batch", 1: "new"} for name in ("input_ids", "logits")}
    export(net, call, feeds(2, 5, 7, 11), ["logits", *presents], axes, path)
    return {"prefill": feeds(1, 128, 0, 1500), "step": feeds(1, 1, 512, 1500), "padded": feeds(3, 4, 6, 20)}


def small_decoder(path: Path, family: str, shared_heads: int = 8, attention: str = "sdpa", **options: Any) -> Cases:
    net = seeded(family + "ForCausalLM", family, vocab_size=VOCAB, hidden_size=512, num_hidden_layers=LAYERS, num_attention_heads=8,
                 bos_token_id=0, eos_token_id=0, pad_token_id=0, attn_implementation=attention, **options)
    return decoder(net, shared_heads, path)


def text_encoder(path: Path, kind: str, config: str, **options: Any) -> Cases:
    def feeds(batch: int, length: int) -> Feeds:
        mask = np.ones((batch, length), np.int64)
        mask[-1, -3:] = 0
        return {"input_ids": tokens(batch, length), "attention_mask": mask}

    net = seeded(kind, config, vocab_size=VOCAB, hidden_size=384, num_hidden_layers=LAYERS, num_attention_heads=6, **options)
    axes = {name: {0: "batch", 1: "length"} for name in (*feeds(1, 4), "y")}
    export(net, lambda ids, mask: net(input_ids=ids, attention_mask=mask).last_hidden_state, feeds(2, 9), ["y"], axes, path)
    return {"short": feeds(1, 64), "padded": feeds(2, 9)}


MODELS: dict[str, Callable[[Path], Cases]] = {
    "llama-ts": llama,
    "llama-dy": llama,
    "llama-eager-dy": partial(llama, attention="eager"),
    "llama-opset23-dy": partial(llama, opset=23),
    "llama-f16-ts": partial(llama, half=True),
    "llama-int4-dy": partial(int4, source=llama),
    "qwen3-dy": partial(llama, family="Qwen3", tie_word_embeddings=True),
    "gpt2-ts": gpt2,
    "bert-eager-ts": partial(encoder, attention="eager"),
    "bert-ts": encoder,
    "bert-dy": encoder,
    "vit-ts": vision,
    "whisper-ts": whisper,
}

# Built only by name, best into another folder.
OTHERS: dict[str, Callable[[Path], Cases]] = {
    "phi-dy": partial(small_decoder, family="Phi", intermediate_size=2048),
    "neox-ts": partial(small_decoder, family="GPTNeoX", intermediate_size=2048),
    "gptj-ts": partial(small_decoder, family="GPTJ", attention="eager", rotary_dim=32),
    "opt-dy": partial(small_decoder, family="OPT", ffn_dim=2048, word_embed_proj_dim=512),
    "gemma2-eager-dy": partial(llama, family="Gemma2", attention="eager"),
    "cohere-dy": partial(llama, family="Cohere", bos_token_id=0, eos_token_id=0),
    "qwen2-f16-eager-dy": partial(llama, family="Qwen2", attention="eager", half=True),
    "mistral-f16-dy": partial(llama, family="Mistral", half=True, sliding_window=None),
    "t5-dy": partial(text_encoder, kind="T5EncoderModel", config="T5", d_ff=1536),
    "clip-ts": partial(text_encoder, kind="CLIPTextModel", config="CLIPText", intermediate_size=1536, bos_token_id=0, eos_token_id=2),
    "distilbert-dy": partial(text_encoder, kind="DistilBertModel", config="DistilBert", hidden_dim=1536),
    "dinov2-dy": partial(vision, kind="Dinov2Model", config="Dinov2"),
}


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        if not list(folder.glob(f"{name}.*.npz")):
            for case, feeds in (MODELS | OTHERS)[name](folder / f"{name}.onnx").items():
                np.savez(folder / f"{name}.{case}.npz", **feeds)
        print(f"{name}: {len(onnx.load(folder / f'{name}.onnx').graph.node)} nodes", flush=True)


if __name__ == "__main__":
    main()
