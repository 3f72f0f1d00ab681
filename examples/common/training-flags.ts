import type { Size } from 'halfcore/vision';
import { InputError } from './errors.js';
import { AUGMENTATIONS, type Configuration, type Example } from './example.js';
import { type Flag, type FlagValues, flag, parseFlags } from './flags.js';

export const HELD_OUT_SCENES = 500;

function parseSize(text: string): number | Size | undefined {
  const [width = 0, height, ...others] = text.split(/[x×]/).map(Number);
  if (others.length > 0 || ![width, height ?? 1].every((side) => Number.isSafeInteger(side) && side > 0))
    return undefined;
  return height === undefined ? width : [width, height];
}

const sizeFlag: Flag<number | Size | undefined> = {
  help: 'the side that images are scaled to, or a canvas such as 640x384 (default by --config)',
  placeholder: 'N',
  expected: 'a whole number of 1 or more, or two as in 640x384',
  fallback: undefined,
  parse: parseSize,
};

const optionalChoice = <const Choice extends string>(
  help: string,
  choices: readonly Choice[],
): Flag<Choice | undefined> => ({
  ...flag.choice(help, choices, choices[0] as Choice),
  fallback: undefined,
});

const flagsOf = <P>({ task, configurations }: Example<P>) => ({
  config: optionalChoice(
    'the size of the network (default small, or the first that --pretrained suits)',
    Object.keys(configurations),
  ),
  pretrained: flag.toggle('start from published weights, with a new head'),
  dtype: flag.choice('what the network computes in', ['float16', 'bfloat16', 'float32'], 'float16'),
  data: flag.path(`${task.dataHelp}, in place of drawn scenes`, undefined),
  images: flag.path("the folder of --data's images, if they are elsewhere", undefined),
  split: flag.name("--data's split to train on (default trainval or train, if it has one)"),
  testSplit: flag.name('its split to test on (default test or val, if it has one)'),
  heldOut: flag.integer(
    `images to hold out and test on, in place of a split (default a tenth, or ${HELD_OUT_SCENES} scenes)`,
    undefined,
  ),
  size: sizeFlag,
  steps: flag.integer('training steps; 0 only tests (default by --config)', undefined, 0),
  batch: flag.integer('images a step, over all ranks (default by --config)', undefined),
  lr: flag.positive('the highest learning rate (default by --config)', undefined),
  augment: optionalChoice(
    'full also zooms, crops and changes colours (default by --config)',
    Object.keys(AUGMENTATIONS) as (keyof typeof AUGMENTATIONS)[],
  ),
  seed: flag.integer('for the weights and the order of the images', 1, 0),
  weights: flag.path('a safetensors state dict to start from', undefined),
  headOnly: flag.toggle('train only the head'),
  checkpointing: flag.toggle('recompute activations in backward, to save memory'),
  save: flag.path('a folder for the checkpoint, the weights and a chart', undefined),
  saveEvery: flag.integer('steps between saves', 200),
  resume: flag.toggle("continue the run in --save's folder"),
  audit: flag.toggle("compare each layer's output in half precision with float32's"),
  picture: flag.path('where to draw the predictions', task.picture),
  ...(task.labels === 'boxes'
    ? { results: flag.path('where to write the detections, for pycocotools', undefined) }
    : {}),
});

type Given = FlagValues<Required<ReturnType<typeof flagsOf>>>;
type Defaulted = 'config' | 'size' | 'steps' | 'batch' | 'lr' | 'augment';

/** With the configuration's defaults filled in. */
export type TrainingFlags = Omit<Given, Defaulted> & { [Name in Defaulted]: NonNullable<Given[Name]> };

function check(flags: TrainingFlags, stride: number): void {
  if (flags.resume && flags.save === undefined) throw new InputError('--resume needs --save, the folder of the run.');
  if (flags.steps === 0 && flags.save !== undefined) {
    throw new InputError(
      '--steps 0 neither saves nor resumes. To test a saved run, give --weights its weights.safetensors.',
    );
  }
  for (const [name, value] of Object.entries({
    images: flags.images,
    split: flags.split,
    'test-split': flags.testSplit,
  })) {
    if (value !== undefined && flags.data === undefined) throw new InputError(`--${name} needs --data.`);
  }
  if (flags.heldOut !== undefined && flags.testSplit !== undefined)
    throw new InputError('Give --held-out or --test-split, not both.');
  if (flags.pretrained && flags.weights !== undefined)
    throw new InputError('Give --pretrained or --weights, not both.');
  if (flags.headOnly && flags.weights === undefined && !flags.pretrained && !flags.resume) {
    throw new InputError('--head-only needs --weights or --pretrained, or the rest of the network would stay random.');
  }
  if ([flags.size].flat().some((side) => side % stride !== 0 || side < 2 * stride)) {
    throw new InputError(
      `--size takes a multiple of ${stride}, from ${2 * stride} up, but got ${[flags.size].flat().join('x')}.`,
    );
  }
}

export function readFlags<P>(
  example: Example<P>,
  args?: string[],
): { flags: TrainingFlags; configuration: Configuration<P> } {
  const { name, configurations } = example;
  const given = parseFlags(
    `Trains ${name}, tests it on held-out images and draws its predictions.`,
    flagsOf(example) as Required<ReturnType<typeof flagsOf>>,
    args,
  );
  const published = Object.keys(configurations).filter((key) => configurations[key]?.pretrained);
  const config = given.config ?? ((given.pretrained && published[0]) || 'small');
  if (given.pretrained && !published.includes(config)) {
    const others = published.length > 0 ? `Try --config ${published.join(' or ')}.` : 'Give --weights your own.';
    throw new InputError(`There are no published weights for ${name}'s ${config}. ${others}`);
  }
  const configuration = configurations[config] as Configuration<P>;
  const {
    size = configuration.size,
    steps = configuration.steps,
    batch = configuration.batch,
    lr = configuration.lr,
  } = given;
  const flags = {
    ...given,
    config,
    size,
    steps,
    batch,
    lr,
    augment: given.augment ?? configuration.augment ?? 'mirror',
  };
  check(flags, configuration.stride);
  return { flags, configuration };
}
