// Reading one mask: each pixel's colour, or its index in the palette.
import { readFile } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { InputError } from '../errors.js';
import type { Size } from './dataset.js';
import { decoding, UPRIGHT } from './images.js';

export interface MaskPixels {
  size: Size;
  /** 0xRRGGBB, or with a `palette`, an index into it. */
  values: Int32Array;
  palette?: number[];
}

const PNG_SIGNATURE_BYTES = 8;

/**
 * A decoder gives a palette's colours, and not its indices. So the palette becomes a ramp of greys, in place, and the
 * transparency goes. Returns the file, and the palette that it had.
 */
function withIndicesAsGreys(png: Buffer): { file: Buffer; palette: number[] } {
  const [kept, palette] = [[png.subarray(0, PNG_SIGNATURE_BYTES)], [] as number[]];
  for (let start = PNG_SIGNATURE_BYTES; start + 12 <= png.length; start += 12 + png.readUInt32BE(start)) {
    const chunk = png.subarray(start, start + 12 + png.readUInt32BE(start));
    const [type, data] = [chunk.toString('latin1', 4, 8), chunk.subarray(8, -4)];
    if (type === 'PLTE') {
      for (let index = 0; 3 * index < data.length; index++) {
        palette.push(data.readUIntBE(3 * index, 3));
        data.fill(index, 3 * index, 3 * index + 3);
      }
      chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
    }
    if (type !== 'tRNS') kept.push(chunk);
  }
  return { file: Buffer.concat(kept), palette };
}

/** Whether the file is a PNG with a palette. */
export async function checkMaskFormat(path: string): Promise<boolean> {
  const { format, depth, isPalette } = await decoding(path, (sharp) => sharp(path).metadata());
  if (format === 'jpeg') throw new InputError(`${path} is a JPEG, which does not keep a mask's values; use PNG`);
  if (depth !== 'uchar') throw new InputError(`${path} has more than 8 bits a channel; save masks with 8`);
  return format === 'png' && isPalette;
}

export function readMaskPixels(path: string, asIndices: boolean): Promise<MaskPixels> {
  return decoding(path, async (sharp) => {
    const { file, palette } = asIndices ? withIndicesAsGreys(await readFile(path)) : { file: path, palette: undefined };
    const { data, info } = await sharp(file, { ...UPRIGHT, ignoreIcc: true })
      .flatten()
      .raw()
      .toBuffer({ resolveWithObject: true });
    const values = new Int32Array(data.length / 3);
    for (let pixel = 0; pixel < values.length; pixel++) {
      const blue = data[3 * pixel + 2] as number;
      values[pixel] = asIndices
        ? blue
        : ((data[3 * pixel] as number) << 16) | ((data[3 * pixel + 1] as number) << 8) | blue;
    }
    return { size: [info.width, info.height], values, palette };
  });
}
