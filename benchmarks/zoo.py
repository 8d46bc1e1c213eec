"""Real architectures, built from tiny configs, and one pretrained model. It needs `transformers`.

Each entry of ZOO gives a model, the arguments of one ordinary call, and its `dynamic_shapes`.
"""

from functools import partial

import torch
import transformers as hf
from torch import nn
from torch.export import Dim
from transformers.integrations.executorch import register_dynamic_cache_export_support

register_dynamic_cache_export_support()
BATCH, LENGTH = Dim("batch", min=1, max=8), Dim("length", min=1, max=256)
TOKENS = {0: BATCH, 1: LENGTH}
TINY = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 48}
DECODER = {**TINY, "num_key_value_heads": 2, "max_position_embeddings": 512}
GPT2 = {"vocab_size": 99, "n_embd": 32, "n_layer": 1, "n_head": 4, "bos_token_id": 0, "eos_token_id": 0}


def text(model):
    ids = torch.randint(3, 99, (2, 7))
    kwargs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return model.eval(), (), kwargs, dict.fromkeys(kwargs, TOKENS)


def of_config(kind, **config):
    return kind(kind.config_class(**config))


def with_cache(model):
    """Three new tokens after six cached ones. The mask spans both."""
    cache = hf.DynamicCache(config=model.config)
    with torch.no_grad():
        model.eval()(torch.randint(3, 99, (2, 6)), cache=cache)
    ids, mask = torch.randint(3, 99, (2, 3)), torch.ones(2, 9, dtype=torch.int64)
    shapes = torch.export.ShapesCollection()
    shapes[ids] = shapes[mask] = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    for layer in cache.layers:
        shapes[layer.keys] = shapes[layer.values] = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC}
    return model, (), {"input_ids": ids, "attention_mask": mask, "cache": cache}, shapes


def t5():
    config = {"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    model, args, kwargs, shapes = text(of_config(hf.T5ForConditionalGeneration, **config, use_cache=False))
    target = {0: BATCH, 1: Dim("target", min=1, max=256)}
    kwargs["decoder_input_ids"] = torch.randint(3, 99, (2, 5))
    return model, args, kwargs, {**shapes, "decoder_input_ids": target}


def vit():
    model = of_config(hf.ViTModel, **TINY, image_size=16, patch_size=4).eval()
    return model, (torch.randn(2, 3, 16, 16),), {}, ({0: BATCH},)


def resnet():
    model = of_config(hf.ResNetModel, embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic").eval()
    return model, (torch.randn(2, 3, 32, 32),), {}, ({0: BATCH, 2: Dim.AUTO, 3: Dim.AUTO},)


def sequences(model):
    return model.eval(), (torch.randn(2, 7, 16),), {}, (TOKENS,)


def encoder_layer():
    layer, mask = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True), torch.zeros(2, 7, dtype=torch.bool)
    return layer.eval(), (torch.randn(2, 7, 16),), {"src_key_padding_mask": mask}, (TOKENS, TOKENS)


def convolutions():
    model = nn.Sequential(nn.Conv1d(4, 8, 3, padding=1), nn.BatchNorm1d(8), nn.ReLU(), nn.AdaptiveAvgPool1d(1))
    return model.eval(), (torch.randn(2, 4, 7),), {}, ({0: BATCH, 2: LENGTH},)


llama = partial(of_config, hf.LlamaForCausalLM, **DECODER)
ZOO = {
    "BERT": lambda: text(of_config(hf.BertModel, **TINY)),
    "GPT-2": lambda: text(of_config(hf.GPT2LMHeadModel, **GPT2, use_cache=False)),
    "GPT-2, KV cache": lambda: with_cache(of_config(hf.GPT2LMHeadModel, **GPT2)),
    "Llama": lambda: text(llama(use_cache=False)),
    "Llama, KV cache": lambda: with_cache(llama()),
    "Mistral": lambda: text(of_config(hf.MistralForCausalLM, **DECODER, sliding_window=16, use_cache=False)),
    "Mixtral": lambda: text(of_config(hf.MixtralForCausalLM, **DECODER, num_local_experts=4, use_cache=False)),
    "T5": t5,
    "ViT": vit,
    "ResNet": resnet,
    "LSTM": lambda: sequences(nn.LSTM(16, 8, batch_first=True)),
    "TransformerEncoderLayer": encoder_layer,
    "Conv1d with BatchNorm": convolutions,
    "MiniLM": lambda: text(hf.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")),
}
