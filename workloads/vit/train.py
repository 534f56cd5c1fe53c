"""Trains a torchvision classifier on fake ImageNet. Start it with start_vit.sh."""

import argparse

import torch
from demo import loop, ranks
from torchvision import models

PATTERN_SIZE = 8


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="vit_b_16", help="a torchvision name, or vit_mini")
    parser.add_argument("--image-size", type=loop.positive, default=224)
    parser.add_argument("--classes", type=loop.positive, default=1000)
    loop.add_arguments(parser, batch_size=128)
    arguments = parser.parse_args()
    known = ["vit_mini", *models.list_models(models)]
    if arguments.model not in known:
        parser.error(f"there is no model {arguments.model}; choose from {', '.join(known)}")
    return arguments


def build_model(name, image_size, classes):
    if name == "vit_mini":
        size = {"num_layers": 2, "num_heads": 4, "hidden_dim": 64, "mlp_dim": 128}
        return models.VisionTransformer(image_size, patch_size=8, num_classes=classes, **size)
    options = {"image_size": image_size} if name.startswith("vit_") else {}
    if name in ("googlenet", "inception_v3"):
        options = {"aux_logits": False, "init_weights": True}  # one output, as the others have
    return models.get_model(name, num_classes=classes, **options)


def main():
    arguments = parse_arguments()
    device = ranks.join(arguments.device)
    torch.manual_seed(0)
    model = build_model(arguments.model, arguments.image_size, arguments.classes)
    patterns = torch.randn(arguments.classes, 3, PATTERN_SIZE, PATTERN_SIZE).to(device)

    def loss_of(model, _number):
        """Each class is a pattern under fresh noise, so that there is something to learn."""
        labels = torch.randint(arguments.classes, (arguments.batch_size,), device=device)
        images = torch.nn.functional.interpolate(patterns[labels], size=arguments.image_size)
        images = (images + torch.randn_like(images)).to(next(model.parameters()).dtype)
        return torch.nn.functional.cross_entropy(model(images), labels)

    loop.train(model, loss_of, arguments, device, unit="images")
    ranks.leave()


if __name__ == "__main__":
    main()
