// The optional packages. Each is loaded when it is first needed.
import { messageOf } from './errors.js';

function peer<Package>(name: string, purpose: string, load: () => Promise<Package>): () => Promise<Package> {
  let loaded: Promise<Package> | undefined;
  return () => {
    loaded ??= load().catch((cause: unknown) => {
      const reason = messageOf(cause).split('\n')[0];
      throw new Error(
        `halfcore/vision needs the package ${name} to ${purpose}: run \`npm install ${name}\`. ${reason}`,
        { cause },
      );
    });
    return loaded;
  };
}

export const loadSharp = peer('sharp', 'read and write images', async () => (await import('sharp')).default);
export const loadHubClient: () => Promise<typeof import('@huggingface/hub')> = peer(
  '@huggingface/hub',
  'download weights',
  () => import('@huggingface/hub'),
);
export const loadXmlParser = peer('fast-xml-parser', 'read Pascal VOC labels', () => import('fast-xml-parser'));
export const loadYamlParser: () => Promise<typeof import('yaml')> = peer(
  'yaml',
  "read a YOLO data set's YAML file",
  () => import('yaml'),
);
