"""Runs the models of yolo_checkpoints, so that they export to the operators that YOLOv5's releases do."""

import torch
from onnx_exports import export


def run_layer(module, x):
    class_name = type(module).__name__.removesuffix("Pruned")
    if class_name == "Concat":
        return torch.cat(x, 1)
    if class_name == "C3":
        main = module.cv1(x)
        for bottleneck in module.m:
            branch = bottleneck.cv2(bottleneck.cv1(main))
            main = main + branch if bottleneck.add else branch
        return module.cv3(torch.cat([main, module.cv2(x)], 1))
    if class_name == "SPPF":
        pyramid = [module.cv1(x)]
        while len(pyramid) < 4:
            pyramid.append(module.m(pyramid[-1]))
        return module.cv2(torch.cat(pyramid, 1))
    return (
        [conv(map_) for conv, map_ in zip(module.m, x, strict=True)] if class_name == "Detect" else module(x)
    )


def compute_head_maps(model, images):
    outputs = [images]
    for module in model.model:
        sources = [module.f] if isinstance(module.f, int) else module.f
        inputs = [outputs[source + (source >= 0)] for source in sources]
        outputs.append(run_layer(module, inputs[0] if isinstance(module.f, int) else inputs))
    return outputs[-1]


def decode_boxes(maps, anchors, *, in_place=False, offset=0.5):
    """`anchors` is in pixels, and the first map has stride 8. In place, the export has ScatterND."""
    boxes = []
    for level, (logits, sizes) in enumerate(zip(maps, anchors, strict=True), start=3):
        batch, _, rows, columns = logits.shape
        cells = logits.view(batch, 3, 7, rows, columns).permute(0, 1, 3, 4, 2).sigmoid()
        grid = torch.stack(torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")[::-1], -1)
        centre, size, scores = cells.split([2, 2, 3], -1)
        centre = (2 * centre + (grid.to(cells.dtype) - offset)) * 2**level
        size = (2 * size).pow(2) * sizes.view(3, 1, 1, 2)
        if in_place:
            cells = cells.clone()
            cells[..., :2], cells[..., 2:4] = centre, size
        else:
            cells = torch.cat([centre, size, scores], -1)
        boxes.append(cells.reshape(batch, -1, 7))
    return torch.cat(boxes, 1)


def export_detector(model, images, path, postprocess=decode_boxes, **options):
    detect = model.model[-1]
    anchors = detect.anchors * detect.stride.view(-1, 1, 1).to(detect.anchors.dtype)
    return export(model, lambda x: postprocess(compute_head_maps(model, x), anchors), images, path, **options)
