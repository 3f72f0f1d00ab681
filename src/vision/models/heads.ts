import * as hc from 'halfcore';

/** Attention on `[batch, tokens, features]`, whose features are cut into heads. */
export function attendByHeads(
  inputs: readonly [query: hc.Tensor, key: hc.Tensor, value: hc.Tensor],
  heads: number,
  mask?: hc.Tensor<'bool'>,
): hc.Tensor {
  const [query, key, value] = inputs.map((x) => x.reshape([x.size(0), x.size(1), heads, -1]).transpose(1, 2)) as [
    hc.Tensor,
    hc.Tensor,
    hc.Tensor,
  ];
  return hc.scaledDotProductAttention(query, key, value, { mask }).transpose(1, 2).flatten(2);
}

/** `[batch, channels, height, width]` to `[batch, height × width, channels]`. */
export const asTokens = (map: hc.Tensor): hc.Tensor => map.permute([0, 2, 3, 1]).flatten(1, 2);
