import { drawnScenes } from 'halfcore/vision';
import sharp from 'sharp';

export const CLASSES = ['a <b>', 'b & c', 'Bär', 'd'];

/** Writes drawn scenes, widened to 64×48, as a Pascal VOC folder, with so many images in each split. */
export async function writeVoc({ write }, name: string, splits: Record<string, number>): Promise<void> {
  const [scenes, [width, height]] = [drawnScenes(48), [64, 48]];
  let drawn = 0;
  for (const [split, length] of Object.entries(splits)) {
    const ids = Array.from({ length }, (_, index) => `${split}-${index}`);
    write(`${name}/ImageSets/Main/${split}.txt`, ids.join('\n'));
    for (const id of ids) {
      const { pixels, objects } = await scenes.load(drawn++);
      const image = sharp(pixels, { raw: { width: height, height, channels: 3 } }).extend({ right: width - height });
      write(`${name}/JPEGImages/${id}.png`, await image.png().toBuffer());
      const tags = objects.map(({ box, label }) => {
        const corners = ['xmin', 'ymin', 'xmax', 'ymax'].map((tag, edge) => `<${tag}>${box[edge]}</${tag}>`);
        return `<object><name><![CDATA[${CLASSES[label]}]]></name><bndbox>${corners.join('')}</bndbox></object>`;
      });
      write(`${name}/Annotations/${id}.xml`, `<annotation>${tags.join('')}</annotation>`);
    }
  }
}
