import contextlib
import io

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import save_file
from torchvision.models.detection.retinanet import retinanet_resnet50_fpn
from torchvision.ops import FrozenBatchNorm2d


def random_retinanet(classes, size):
    """Without pretrained weights torchvision leaves the norms live, and every score under the threshold."""
    model = retinanet_resnet50_fpn(
        weights_backbone=None, num_classes=classes, min_size=size, image_mean=[0] * 3, image_std=[1] * 3
    )
    for parent in list(model.modules()):
        for name, norm in parent.named_children():
            if isinstance(norm, torch.nn.BatchNorm2d):
                frozen = FrozenBatchNorm2d(norm.num_features)
                frozen.weight.uniform_(0.4, 1.0)
                frozen.running_var.uniform_(0.7, 1.5)
                frozen.running_mean.normal_(0, 0.1)
                frozen.bias.normal_(0, 0.1)
                setattr(parent, name, frozen)
    for layer in model.head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model


@torch.no_grad()
def spread_outputs(model, images):
    """Scales the last layers so that some scores pass the threshold, and boxes stay near their anchors."""
    outputs = model.head(list(model.backbone(images).values()))
    classify, regress = model.head.classification_head.cls_logits, model.head.regression_head.bbox_reg
    classify.weight *= 1.5 / outputs["cls_logits"].std()
    regress.weight *= 0.3 / outputs["bbox_regression"].std()


def retinanet(seed, weights, classes, images, objects, watched):
    torch.manual_seed(seed)
    model = random_retinanet(classes, min(images.shape[2:]))
    spread_outputs(model, images.float())
    save_file(model.state_dict(), weights)
    model.double()
    targets = [
        {
            "boxes": torch.tensor([each["box"] for each in image], dtype=torch.float64).reshape(-1, 4),
            "labels": torch.tensor([each["label"] for each in image], dtype=torch.int64),
        }
        for image in objects
    ]
    result = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
    model.head.register_forward_hook(lambda _module, _inputs, outputs: result.update(outputs))
    with torch.no_grad():
        result["detections"] = model.eval()(list(images))
        result["l1"] = model.train()(list(images), targets)
    model.head.regression_head._loss_type = "smooth_l1"
    result["smoothL1"] = model(list(images), targets)
    parameters = dict(model.named_parameters())
    result["gradients"] = torch.autograd.grad(sum(result["smoothL1"].values()), [parameters[name] for name in watched])
    return result


def average_precision(annotations, results):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = annotations
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    by_class = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
    return {"figures": list(evaluation.stats), "byClass": list(by_class)}
