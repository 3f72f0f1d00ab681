import { parseArgs } from 'node:util';
import * as hc from 'halfcore';
import { loadResNet, normalised, type ResNet } from 'halfcore/vision';
import { InputError, messageOf, runProgram } from '../common/errors.js';
import { readPixels } from './images.js';
import { imageNetLabels, readLabels } from './labels.js';

const USAGE = `Classifies photos with a pretrained ResNet.

Usage: npm run resnet -- [options] <image>...
  --model <name or path>  a model on the Hugging Face hub, or a safetensors file (default timm/resnet18.a1_in1k)
  --dtype <dtype>         float16, bfloat16 or float32 (default float16)
  --fold                  merge each batch norm into its convolution
  --labels <path>         class names, one a line (default ImageNet's for a model of 1000 classes)`;

const DTYPES: readonly hc.FloatType[] = ['float16', 'bfloat16', 'float32'];

function readArguments() {
  try {
    return parseArgs({
      allowPositionals: true,
      options: {
        model: { type: 'string', default: 'timm/resnet18.a1_in1k' },
        dtype: { type: 'string', default: 'float16' },
        fold: { type: 'boolean' },
        labels: { type: 'string' },
        help: { type: 'boolean', short: 'h' },
      },
    });
  } catch (cause) {
    throw new InputError(`${messageOf(cause)}\n\n${USAGE}`, { cause });
  }
}

async function labelsFor(model: ResNet, path: string | undefined): Promise<string[]> {
  const classes = model.fc.weight.size(0);
  if (path !== undefined) return readLabels(path, classes);
  if (classes !== 1000) return [];
  return imageNetLabels().catch((error: unknown) => {
    console.error(`${messageOf(error)}. Classes are shown as numbers; --labels names them.`);
    return [];
  });
}

/** The five likeliest classes, as lines to print. */
function classify(model: ResNet, pixels: hc.Tensor<'uint8'>, dtype: hc.FloatType, labels: string[]): string[] {
  return hc.scope(() => {
    const logits = hc.noGrad(() => model.forward(normalised(pixels.unsqueeze(0), dtype)));
    if (!logits.isFinite().all().item()) {
      throw new InputError(
        `The logits are not finite in ${dtype}. If they are with --dtype float32, amp.audit says why.`,
      );
    }
    const { values, indices } = logits.to('float32').softmax(1).topk(5);
    const percentages = Array.from(values.data(), (share) => (100 * share).toFixed(1).padStart(7));
    return Array.from(indices.data(), (label, rank) => `${percentages[rank]}%  ${labels[label] ?? `class ${label}`}`);
  });
}

await runProgram(async () => {
  const { values: options, positionals: paths } = readArguments();
  if (options.help) return console.log(USAGE);
  if (paths.length === 0) throw new InputError(USAGE);
  const dtype = DTYPES.find((name) => name === options.dtype);
  if (!dtype) throw new InputError(`--dtype takes one of ${DTYPES.join(', ')}, but got '${options.dtype}'.`);

  const model = await loadResNet(options.model);
  if (options.fold) model.fold();
  model.to(dtype);
  const labels = await labelsFor(model, options.labels);

  console.log(`${options.model} in ${dtype} on ${hc.defaultDevice()}`);
  for (const path of paths) {
    // One unreadable file is reported, and does not stop the rest.
    const pixels = await readPixels(path).catch((error: unknown) => {
      console.error(messageOf(error));
      process.exitCode = 1;
    });
    if (pixels) console.log([path, ...classify(model, pixels, dtype, labels)].join('\n'));
  }
});
