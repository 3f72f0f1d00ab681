import { eachIndex, Nd, product } from './array.ts';

export function einsum(equation: string, operands: Nd[]): Nd {
  const [left, right] = equation.replaceAll(' ', '').split('->');
  // Digits name the dims under '...'.
  const spelt = (text: string, rank: number) => [...text.replace('...', '76543210'.slice(8 - rank))];
  const terms = left.split(',').map((text, n) => spelt(text, operands[n].shape.length - text.length + 3));
  const labels = [...new Set(terms.flat())];
  const once = labels.filter((label) => left.split(label).length === 2).sort();
  const output = spelt(right ?? `...${once.join('')}`, labels.filter((label) => /\d/.test(label)).length);
  const sizeOf = (label: string) =>
    terms.flatMap((term, n) => operands[n].shape.filter((_, dim) => term[dim] === label)).find((size) => size !== 1) ??
    1;
  const result = new Nd(output.map(sizeOf));
  eachIndex(labels.map(sizeOf), (at) => {
    const place = (term: string[]) => term.map((label) => at[labels.indexOf(label)]);
    result.data[result.offset(place(output))] += product(terms.map((term, n) => operands[n].broadcastAt(place(term))));
  });
  return result;
}
