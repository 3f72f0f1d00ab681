import os

import skimage
import torch
import torchvision
from safetensors.torch import load_file


def photo_folder():
    return os.path.join(os.path.dirname(skimage.__file__), "data")


def logits(depth, weights, images):
    model = torchvision.models.get_model(f"resnet{depth}").double().eval()
    model.load_state_dict(load_file(weights))
    with torch.no_grad():
        return model(images)
