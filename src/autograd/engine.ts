import { within } from '../context.js';
import { cast, transferred } from '../core/arrange.js';
import { fail, renamed } from '../core/errors.js';
import { sameNumbers } from '../core/layout.js';
import { sumTo } from '../core/lines.js';
import { map } from '../core/map.js';
import { operation } from '../core/scope.js';
import { type Tensor, untrackedView } from '../core/tensor.js';
import { type Edge, type Node, Output, type Source } from './graph.js';

export interface Pass {
  readonly root: Edge;
  readonly gradient: Tensor;
  readonly retainGraph: boolean;
  /** Whether the other ranks are running the same pass, so that a rule may exchange values with them. */
  readonly spansRanks: boolean;
  isTarget(source: Source): boolean;
  /** Told which targets the root depends on, in the order of their delivery, before any gradient is computed. */
  begin?(targets: readonly Source[]): void;
  /** Gets each target's whole gradient as soon as it is known, in a scope of its own. */
  deliver(source: Source, gradient: Tensor): void;
}

interface Plan {
  /** The nodes that lead to a target, each before those that it depends on. */
  nodes: Node[];
  /** For each target, and each output of those nodes that has a gradient coming, the edges into it that are still to run. */
  waiting: Map<Source, number>;
}

function plan({ root, isTarget }: Pass): Plan {
  const reachable = new Set<Node>(root.source instanceof Output ? [root.source.node] : []);
  for (const { edges } of reachable) {
    for (const edge of edges) if (edge?.source instanceof Output) reachable.add(edge.source.node);
  }
  const waiting = new Map<Source, number>(isTarget(root.source) ? [[root.source, 0]] : []);
  const leading = new Set<Node>();
  for (const node of [...reachable].sort((a, b) => a.id - b.id)) {
    for (const edge of node.edges) {
      if (edge === undefined) continue;
      const { source } = edge;
      if (!isTarget(source) && !(source instanceof Output && leading.has(source.node))) continue;
      waiting.set(source, (waiting.get(source) ?? 0) + 1);
      leading.add(node);
    }
  }
  return { nodes: [...leading].reverse(), waiting };
}

/** A target is complete when the last node that uses it has run. */
function deliveryOrder({ root, isTarget }: Pass, nodes: readonly Node[]): Source[] {
  const targets = new Set<Source>(isTarget(root.source) ? [root.source] : []);
  for (const { edges } of nodes) {
    for (const edge of edges) {
      if (edge === undefined || !isTarget(edge.source)) continue;
      targets.delete(edge.source);
      targets.add(edge.source);
    }
  }
  return [...targets];
}

/** Before anything runs, so that a pass that cannot finish changes no gradient. */
function checkRunnable(node: Node, waiting: Plan['waiting']): void {
  if (node.isSpent) {
    fail('AUTOGRAD', 'an earlier backward pass freed this part of the graph; give that pass { retainGraph: true }');
  }
  node.checkSaved();
  for (const edge of node.edges) if (edge && waiting.has(edge.source)) edge.stale?.check();
}

class Run {
  readonly #totals = new Map<Source, Tensor>();

  constructor(
    readonly pass: Pass,
    readonly waiting: Map<Source, number>,
  ) {}

  add(edge: Edge, gradient: Tensor): void {
    const local = transferred(gradient, edge.device);
    const summed = sameNumbers(local.sizes, edge.shape) ? local : sumTo(local, edge.shape, edge.dtype);
    const part = edge.stale?.mask(summed) ?? summed;
    const previous = this.#totals.get(edge.source);
    const total = previous === undefined ? cast(part, edge.dtype) : map('add', edge.dtype, [previous, part]);
    this.#totals.set(edge.source, untrackedView(total));
    previous?.dispose();
  }

  finishIfComplete(source: Source): void {
    const total = this.#totals.get(source);
    if (total === undefined || this.waiting.get(source) !== 0 || !this.pass.isTarget(source)) return;
    this.waiting.set(source, -1);
    operation('backward', () => this.pass.deliver(source, total));
    if (!(source instanceof Output)) this.#drop(source);
  }

  step(node: Node): void {
    node.hasRun = true;
    const wants = node.edges.map((edge) => (edge && this.waiting.has(edge.source) ? edge : undefined));
    const upstream = node.outputs.map((output) => output && this.#totals.get(output));
    if (upstream.some((gradient) => gradient !== undefined)) {
      operation('backward', () => {
        const gradients = node.rule(upstream, node.openSaved(), wants);
        // Before the sums below allocate.
        if (!this.pass.retainGraph) node.freeSaved();
        wants.forEach((edge, index) => {
          const part = gradients[index];
          if (edge && part) this.add(edge, part);
        });
      });
      for (const output of node.outputs) if (output) this.#drop(output);
    }
    for (const edge of wants) {
      if (edge === undefined) continue;
      this.waiting.set(edge.source, (this.waiting.get(edge.source) ?? 0) - 1);
      this.finishIfComplete(edge.source);
    }
  }

  dropAll(): void {
    for (const source of this.#totals.keys()) this.#drop(source);
  }

  #drop(source: Source): void {
    this.#totals.get(source)?.dispose();
    this.#totals.delete(source);
  }
}

/** Carries a gradient from the root back to the targets. It knows no particular op. */
export function runBackward(pass: Pass): void {
  const { nodes, waiting } = plan(pass);
  const inNode = (node: Node, body: () => void): void =>
    within({ moduleCall: node.moduleCall }, () => renamed(`backward of ${node.name}`, body));
  pass.root.stale?.check();
  for (const node of nodes) inNode(node, () => checkRunnable(node, waiting));
  pass.begin?.(deliveryOrder(pass, nodes));
  const run = new Run(pass, waiting);
  try {
    within({ recordsGradients: false, autocast: undefined, passSpansRanks: pass.spansRanks }, () => {
      run.add(pass.root, pass.gradient);
      run.finishIfComplete(pass.root.source);
      for (const node of nodes) inNode(node, () => run.step(node));
    });
  } finally {
    run.dropAll();
  }
}
