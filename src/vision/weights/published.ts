// Published weights, unchanged. A model's sizes are read from its tensors, and the rest from its config.json.
import type * as hc from 'halfcore';
import type { Fields } from '../data/text.js';
import { checkOptions, InputError } from '../errors.js';
import { Detr } from '../models/detr.js';
import { ResNet, type ResNetBackbone, type ResNetDesign } from '../models/resnet.js';
import { ViT } from '../models/vit.js';
import { classNamesIn, countOf, loadWithoutHead, readConfig, tensorNamed, withState } from './load.js';

export interface PublishedOptions {
  /** Your own, for which the model gets a new head. */
  classes?: readonly string[];
}

export interface Published<Model> {
  /** In eval mode. */
  model: Model;
  classes: readonly string[];
}

/** From transformers' names for a ResNet's parts to those of torchvision and timm. */
const RESNET_RENAMINGS: readonly [RegExp, (match: string, ...parts: string[]) => string][] = [
  [/^resnet\.embedder\.embedder\.(convolution|normalization)/, (_, kind) => (kind === 'convolution' ? 'conv1' : 'bn1')],
  [/^resnet\.encoder\.stages\.(\d)\.layers/, (_, stage) => `layer${Number(stage) + 1}`],
  [
    /\.layer\.(\d)\.(convolution|normalization)/,
    (_, place, kind) => `.${kind === 'convolution' ? 'conv' : 'bn'}${Number(place) + 1}`,
  ],
  [/\.shortcut\.(convolution|normalization)/, (_, kind) => `.downsample.${kind === 'convolution' ? 0 : 1}`],
  [/^classifier\.1/, () => 'fc'],
];

const inTorchvisionNames = (state: hc.nn.StateDict): hc.nn.StateDict =>
  Object.fromEntries(
    Object.entries(state).map(([key, tensor]) => [
      RESNET_RENAMINGS.reduce((name, [from, to]) => name.replace(from, to), key),
      tensor,
    ]),
  );

function resNetDesignOf(state: hc.nn.StateDict): ResNetDesign {
  const width = tensorNamed(state, 'layer1.0.conv1.weight').size(0);
  const blocks = (stage: number): number => countOf(state, `layer${stage}`);
  const expansion = Object.keys(state).some((key) => key.endsWith('layer1.0.conv3.weight')) ? 4 : 1;
  return { blocks: [blocks(1), blocks(2), blocks(3), blocks(4)], width, expansion };
}

/** A ResNet classifier of timm's, torchvision's or transformers', by hub name or path. `classes` is a count here. */
export function loadResNet(source: string, classes?: number): Promise<ResNet> {
  return withState(source, 'a ResNet', (given) => {
    const state = inTorchvisionNames(given);
    const count = classes ?? tensorNamed(state, 'fc.weight').size(0);
    const model = new ResNet(resNetDesignOf(state), count);
    loadWithoutHead(model, state, classes === undefined ? undefined : /^fc\./);
    return model.eval();
  });
}

/** Gives a detector's or a segmenter's backbone the weights of such a classifier. */
export function loadBackbone(backbone: ResNetBackbone, source: string): Promise<void> {
  return withState(source, 'this backbone', (state) => loadWithoutHead(backbone, inTorchvisionNames(state), /^fc\./));
}

/** Settings that change no tensor's shape would otherwise give wrong results in silence. */
function checkSettings(config: Fields, supported: Fields): void {
  for (const [name, value] of Object.entries(supported)) {
    if ((config[name] ?? value) !== value)
      throw new InputError(`its ${name} is ${config[name]}, and only ${value} is supported`);
  }
}

const numberIn = (config: Fields, name: string, otherwise: number): number =>
  typeof config[name] === 'number' ? config[name] : otherwise;

/** transformers' `DetrForObjectDetection`, by hub name or path. */
export async function loadDetr(
  source = 'facebook/detr-resnet-50',
  options: PublishedOptions = {},
): Promise<Published<Detr>> {
  checkOptions('loadDetr', options, ['classes']);
  return withState(source, 'DETR', async (state) => {
    const config = await readConfig(source);
    checkSettings(config, {
      model_type: 'detr',
      dilation: false,
      position_embedding_type: 'sine',
      activation_function: 'relu',
    });
    const [queries, head] = [
      tensorNamed(state, 'query_position_embeddings.weight'),
      tensorNamed(state, 'class_labels_classifier.weight'),
    ];
    const { classes = classNamesIn(config, head.size(0) - 1) } = options;
    const design = {
      resnet: resNetDesignOf(state),
      queries: queries.size(0),
      width: queries.size(1),
      heads: numberIn(config, 'encoder_attention_heads', 8),
      hidden: tensorNamed(state, 'encoder.layers.0.fc1.weight').size(0),
      encoderDepth: countOf(state, 'encoder.layers'),
      decoderDepth: countOf(state, 'decoder.layers'),
      dropout: numberIn(config, 'dropout', 0.1),
    };
    const model = new Detr(design, classes.length);
    loadWithoutHead(model, state, options.classes ? /^class_labels_classifier\./ : undefined);
    if (options.classes) model.startHeadFrom(head, tensorNamed(state, 'class_labels_classifier.bias'));
    return { model: model.eval(), classes };
  });
}

/** transformers' `ViTForImageClassification`, by hub name or path. */
export async function loadViT(
  source = 'google/vit-base-patch16-224',
  options: PublishedOptions = {},
): Promise<Published<ViT>> {
  checkOptions('loadViT', options, ['classes']);
  return withState(source, 'ViT', async (state) => {
    const config = await readConfig(source);
    checkSettings(config, { model_type: 'vit', hidden_act: 'gelu' });
    const patches = tensorNamed(state, 'patch_embeddings.projection.weight');
    const classes = options.classes ?? classNamesIn(config, tensorNamed(state, 'classifier.weight').size(0));
    const design = {
      size: patches.size(2) * Math.sqrt(tensorNamed(state, 'position_embeddings').size(1) - 1),
      patch: patches.size(2),
      width: patches.size(0),
      heads: numberIn(config, 'num_attention_heads', patches.size(0) / 64),
      hidden: tensorNamed(state, 'layer.0.intermediate.dense.weight').size(0),
      depth: countOf(state, 'encoder.layer'),
      eps: numberIn(config, 'layer_norm_eps', 1e-12),
    };
    const model = new ViT(design, classes.length);
    loadWithoutHead(model, state, options.classes ? /^classifier\./ : undefined);
    return { model: model.eval(), classes };
  });
}
