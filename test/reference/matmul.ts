import { broadcastShape, build, Nd, product } from './array.ts';
import { elementwise } from './elementwise.ts';

/** For each matrix of the broadcast batch, which of the operand's own matrices it is. */
function matrixNumbers(operand: Nd, batch: number[]): Float64Array {
  const own = new Nd(operand.shape.slice(0, -2)).map((_, position) => position);
  return build(batch, (index) => own.broadcastAt(index)).data;
}

/** The shape of the product, and a walk that pairs each element of `a` with a row of `b` and a row of the result. */
function layout(a: Nd, b: Nd) {
  const [rows, depth] = a.shape.slice(-2);
  const columns = b.shape[b.shape.length - 1];
  const batch = broadcastShape([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
  const [ofA, ofB] = [matrixNumbers(a, batch), matrixNumbers(b, batch)];
  const eachRow = (visit: (inA: number, rowOfB: number, rowOfResult: number) => void) => {
    for (let n = 0; n < product(batch); n++) {
      for (let i = 0; i < rows; i++) {
        for (let k = 0; k < depth; k++) {
          visit((ofA[n] * rows + i) * depth + k, (ofB[n] * depth + k) * columns, (n * rows + i) * columns);
        }
      }
    }
  };
  return { shape: [...batch, rows, columns], columns, eachRow };
}

export function matmul(a: Nd, b: Nd): Nd {
  if (b.shape.length === 1) {
    const { shape, data } = matmul(a, new Nd([...b.shape, 1], b.data));
    return new Nd(shape.slice(0, -1), data);
  }
  if (a.shape.length === 1) {
    const { shape, data } = matmul(new Nd([1, ...a.shape], a.data), b);
    return new Nd(shape.toSpliced(-2, 1), data);
  }
  const { shape, columns, eachRow } = layout(a, b);
  const result = new Nd(shape);
  eachRow((inA, rowOfB, rowOfResult) => {
    for (let j = 0; j < columns; j++) result.data[rowOfResult + j] += a.data[inA] * b.data[rowOfB + j];
  });
  return result;
}

export function matmulGradients(a: Nd, b: Nd, upstream: Nd): [Nd, Nd] {
  const { columns, eachRow } = layout(a, b);
  const [ofA, ofB] = [new Nd(a.shape), new Nd(b.shape)];
  eachRow((inA, rowOfB, rowOfResult) => {
    for (let j = 0; j < columns; j++) {
      ofA.data[inA] += upstream.data[rowOfResult + j] * b.data[rowOfB + j];
      ofB.data[rowOfB + j] += upstream.data[rowOfResult + j] * a.data[inA];
    }
  });
  return [ofA, ofB];
}

export function linear(x: Nd, weight: Nd, { bias }: { bias?: Nd } = {}): Nd {
  const transposed = build(weight.shape.toReversed(), ([i, j]) => weight.at([j, i]));
  return elementwise.add(matmul(x, transposed), bias ?? 0);
}
