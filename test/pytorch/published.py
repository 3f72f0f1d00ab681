import torch
from transformers import DetrForObjectDetection, ViTForImageClassification


def in_each_dtype(model, run):
    with torch.no_grad():
        # Float16 comes last, since converting to it rounds the weights.
        return {name: run(model.to(dtype), dtype) for name, dtype in (("exact", torch.float64), ("half", torch.float16))}


def vit(name, images):
    return in_each_dtype(ViTForImageClassification.from_pretrained(name), lambda model, dtype: model(images.to(dtype)).logits)


def detr(name, images, mask, objects):
    def run(model, dtype):
        output = model(images.to(dtype), pixel_mask=mask.long())
        # SciPy matches in float64, and PyTorch has no float16 cdist on a CPU.
        logits, boxes = output.logits.double(), output.pred_boxes.double()
        labels = [
            {"class_labels": torch.tensor(own["labels"]).long(), "boxes": torch.tensor(own["boxes"]).double().reshape(-1, 4)}
            for own in objects
        ]
        torch.set_default_dtype(torch.float64)
        loss, parts, _ = model.loss_function(logits, labels, logits.device, boxes, model.config, None, None)
        torch.set_default_dtype(torch.float32)
        return {"logits": logits, "boxes": boxes, "loss": loss, "parts": parts}

    return in_each_dtype(DetrForObjectDetection.from_pretrained(name), run)
