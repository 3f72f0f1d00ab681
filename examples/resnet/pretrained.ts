import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as hc from 'halfcore';
import { InputError, messageOf } from '../common/errors.js';
import { hubFile, isHubName } from './hub.js';
import { ResNet } from './model.js';

const WEIGHTS = 'model.safetensors';

/** The file for a path, a downloaded model's folder, or a hub name such as `timm/resnet18.a1_in1k`. */
export async function weightsFile(source: string): Promise<string> {
  if (existsSync(source)) return statSync(source).isDirectory() ? join(source, WEIGHTS) : source;
  if (isHubName(source)) return hubFile(source, WEIGHTS);
  throw new InputError(`${source} is neither a file nor a name such as timm/resnet18.a1_in1k`);
}

/** A ResNet-18 or ResNet-50, whichever the file holds, in eval mode. */
export async function loadResNet(path: string): Promise<ResNet> {
  const state = await hc.io.load(path).catch((cause: unknown) => {
    throw new InputError(messageOf(cause), { cause });
  });
  // By their ends, since a wrapped model's keys have a prefix.
  const find = (name: string) => Object.entries(state).find(([key]) => key.endsWith(name))?.[1];
  try {
    const head = find('fc.weight');
    if (head === undefined) throw new Error('it has no fc.weight');
    const model = new ResNet(find('layer1.0.conv3.weight') ? 50 : 18, head.size(0));
    model.loadStateDict(state);
    return model.eval();
  } catch (cause) {
    if (cause instanceof hc.HalfcoreError && cause.code === 'OUT_OF_MEMORY') throw cause;
    throw new InputError(`${path} is not a ResNet-18 or ResNet-50 in timm's layout: ${messageOf(cause)}`, { cause });
  } finally {
    hc.dispose(state);
  }
}
