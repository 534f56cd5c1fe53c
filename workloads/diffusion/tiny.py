"""A small Stable Diffusion with random weights, and plain pictures, as a download leaves them."""

import io
import json
import string

import pyarrow
import pyarrow.parquet
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from PIL import Image
from transformers import CLIPTextConfig, CLIPTextModel

DEFAULTS = {"steps": 16, "batch_size": 4, "learning_rate": 3e-3, "resolution": 16}
COLOURS = ["red", "green", "blue", "yellow", "white", "black", "orange", "purple"]
WIDTH, CAPTION_LENGTH = 16, 8


def write(folder):
    """Returns the arguments that name what it wrote."""
    _text_encoder(folder)
    DDPMScheduler().save_pretrained(folder / "scheduler")
    AutoencoderKL(
        block_out_channels=(8, 8),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        norm_num_groups=2,
    ).save_pretrained(folder / "vae")
    UNet2DConditionModel(
        block_out_channels=(WIDTH, WIDTH),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
        norm_num_groups=2,
    ).save_pretrained(folder / "unet")
    rows = [{"image": {"bytes": _picture(colour)}, "text": colour} for colour in COLOURS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "train.parquet")
    return {"model": folder, "data": folder}


def _text_encoder(folder):
    letters = string.ascii_lowercase
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters, *(f"{c}</w>" for c in letters)]
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps({t: n for n, t in enumerate(tokens)}))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    config = CLIPTextConfig(
        vocab_size=len(tokens),
        bos_token_id=0,
        eos_token_id=1,
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=CAPTION_LENGTH,
    )
    CLIPTextModel(config).save_pretrained(folder / "text_encoder")


def _picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (24, 20), colour).save(file, "JPEG")
    return file.getvalue()
