"""Fine-tunes Stable Diffusion's UNet on captioned images. Start it with start.sh."""

import argparse
import io
from pathlib import Path

import numpy
import pyarrow.parquet
import tiny
import torch
import torch.distributed as dist
from demo import loop, tuning
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from PIL import Image, ImageOps
from transformers import CLIPTextModel, CLIPTokenizer

DOWNLOAD = "  fix: run download_model_dataset.sh"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--tiny", action="store_true", help="random weights and generated pictures")
    add("--model", type=Path, metavar="FOLDER")
    add("--data", type=Path, metavar="FOLDER", help="Parquet files, which must fit in memory")
    add("--image-column", default="image")
    add("--caption-column", default="text")
    add("--output", type=Path, metavar="FOLDER", help="where the fine-tuned UNet goes")
    add("--resolution", type=int, default=512)
    add("--gradient-checkpointing", action="store_true", help="less memory, more time")
    loop.add_arguments(parser, steps=2000, batch_size=4, learning_rate=1e-5, save_every=500)
    if parser.parse_args().tiny:
        parser.set_defaults(**tiny.DEFAULTS)
    arguments = parser.parse_args()
    if not (arguments.tiny or (arguments.model and arguments.data)):
        parser.error("give --model and --data, or --tiny")
    return arguments


def read_samples(folder, image, caption):
    """Each picture's bytes, with its caption. Other splits are left out, if there are any."""
    files = sorted(folder.rglob("*.parquet"))
    samples = []
    for file in [f for f in files if "train" in str(f.relative_to(folder))] or files:
        try:
            table = pyarrow.parquet.ParquetFile(file).read()
        except (OSError, ValueError) as error:
            raise SystemExit(f"{file}: {error}\n{DOWNLOAD}") from None
        if not {image, caption} <= set(table.column_names):
            raise SystemExit(
                f"{file} has the columns {', '.join(table.column_names)}\n"
                "  fix: name two of them with --image-column and --caption-column"
            )
        for picture, text in zip(table[image].to_pylist(), table[caption].to_pylist()):
            data = picture["bytes"] if isinstance(picture, dict) else picture
            samples.append((data, text[0] if isinstance(text, list) else text or ""))
    if not samples:
        raise SystemExit(f"{folder} holds no Parquet file with images\n{DOWNLOAD}")
    return samples


def pixels(data, resolution):
    """The middle square, mirrored half of the time, from -1 to 1."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    picture = ImageOps.fit(picture, (resolution, resolution))
    if torch.rand(()) < 0.5:
        picture = ImageOps.mirror(picture)
    return torch.from_numpy(numpy.array(picture)).permute(2, 0, 1).contiguous() / 127.5 - 1


def fine_tune(arguments, device):
    folder = arguments.model
    if not (folder / "unet/config.json").exists():
        raise SystemExit(f"{folder} holds no Stable Diffusion model\n{DOWNLOAD}")
    samples = read_samples(arguments.data, arguments.image_column, arguments.caption_column)
    scheduler = DDPMScheduler.from_pretrained(folder / "scheduler")
    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    text_encoder = CLIPTextModel.from_pretrained(folder / "text_encoder").to(device)
    vae = AutoencoderKL.from_pretrained(folder / "vae").to(device)
    unet = UNet2DConditionModel.from_pretrained(folder / "unet")
    if arguments.gradient_checkpointing:
        unet.enable_gradient_checkpointing()
    length = text_encoder.config.max_position_embeddings

    @torch.no_grad()
    def encode(pictures, captions):
        images = torch.stack([pixels(data, arguments.resolution) for data in pictures])
        latents = vae.encode(images.to(device)).latent_dist.sample() * vae.config.scaling_factor
        tokens = tokenizer(list(captions), padding="max_length", max_length=length, truncation=True)
        return latents.float(), text_encoder(torch.tensor(tokens.input_ids, device=device))[0]

    def loss_of(model, number):
        rows = loop.rows(number, arguments.batch_size, len(samples))
        latents, text = encode(*zip(*(samples[row] for row in rows)))
        noise = torch.randn_like(latents)
        times = torch.randint(scheduler.config.num_train_timesteps, (len(rows),), device=device)
        noisy = scheduler.add_noise(latents, noise, times)
        target = noise
        if scheduler.config.prediction_type == "v_prediction":
            target = scheduler.get_velocity(latents, noise, times)
        prediction = model(noisy.to(unet.dtype), times, text.to(unet.dtype)).sample
        return torch.nn.functional.mse_loss(prediction.float(), target)

    loop.train(unet, loss_of, arguments, device, unit="images")
    if arguments.output and dist.get_rank() == 0:
        unet.save_pretrained(arguments.output)


if __name__ == "__main__":
    tuning.run(parse_arguments(), fine_tune, tiny.write)
