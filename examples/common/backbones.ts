import { loadBackbone, type ResNetBackbone } from 'halfcore/vision';

/** Gives a model's backbone timm's ImageNet weights, and returns the model. */
export async function withImageNet<Model>(model: Model, backbone: ResNetBackbone, depth: 18 | 50): Promise<Model> {
  await loadBackbone(backbone, `timm/resnet${depth}.a1_in1k`);
  backbone.freezeEarlyLayers();
  return model;
}
