/**
 * The Hungarian method, by shortest augmenting paths (Jonker and Volgenant, 1987). Gives each row a column of its own, so
 * that the total cost is least. If there are more rows than columns, those left over get -1.
 */
export function cheapestAssignment(
  rows: number,
  columns: number,
  costOf: (row: number, column: number) => number,
): number[] {
  if (rows > columns) {
    const rowsByColumn = cheapestAssignment(columns, rows, (column, row) => costOf(row, column));
    return Array.from({ length: rows }, (_, row) => rowsByColumn.indexOf(row));
  }
  // A cost that is not finite, as after an overflow, must not keep the search from ending.
  const cost = (row: number, column: number): number =>
    Number.isFinite(costOf(row, column)) ? costOf(row, column) : 1e9;
  const assigned = Array<number>(rows).fill(-1);
  const slots = Array.from({ length: columns }, (_, column) => ({ column, owner: -1, price: 0, distance: 0, via: 0 }));
  for (let newcomer = 0; newcomer < rows; newcomer++) {
    const open = new Set(slots);
    for (const slot of slots) slot.distance = Infinity;
    let [row, base, reached] = [newcomer, 0, slots[0] as (typeof slots)[number]];
    while (row >= 0) {
      let nearest: typeof reached | undefined;
      for (const slot of open) {
        const distance = base + cost(row, slot.column) - slot.price;
        if (distance < slot.distance) [slot.distance, slot.via] = [distance, row];
        if (nearest === undefined || slot.distance < nearest.distance) nearest = slot;
      }
      reached = nearest as typeof reached;
      open.delete(reached);
      row = reached.owner;
      if (row >= 0) base = reached.distance - (cost(row, reached.column) - reached.price);
    }
    for (const slot of slots) if (!open.has(slot)) slot.price += slot.distance - reached.distance;
    // Each row on the path moves to the column that it reached.
    for (let slot: typeof reached | undefined = reached; slot !== undefined; ) {
      const left: typeof reached | undefined = slots[assigned[slot.via] as number];
      [slot.owner, assigned[slot.via]] = [slot.via, slot.column];
      slot = left;
    }
  }
  return assigned;
}
