import { cast, transferred } from '../core/arrange.js';
import { fail, renamed } from '../core/errors.js';
import { sameNumbers } from '../core/layout.js';
import { sumTo } from '../core/lines.js';
import { map } from '../core/map.js';
import { withAutocast } from '../core/precision.js';
import { operation } from '../core/scope.js';
import { type Tensor, untrackedView } from '../core/tensor.js';
import { type Edge, Node, type Source } from './graph.js';
import { withRecording } from './mode.js';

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
  /** For each of those and each target, the edges into it that are still to run. */
  waiting: Map<Source, number>;
}

function plan({ root, isTarget }: Pass): Plan {
  const reachable = new Set<Source>([root.source]);
  for (const source of reachable) {
    if (source instanceof Node) for (const edge of source.edges) if (edge) reachable.add(edge.source);
  }
  const waiting = new Map<Source, number>();
  for (const source of reachable) if (isTarget(source)) waiting.set(source, 0);
  const nodes: Node[] = [];
  for (const node of [...reachable].filter((source) => source instanceof Node).sort((a, b) => a.id - b.id)) {
    const wanted = node.edges.filter((edge): edge is Edge => edge !== undefined && waiting.has(edge.source));
    if (wanted.length === 0) continue;
    for (const { source } of wanted) waiting.set(source, (waiting.get(source) ?? 0) + 1);
    waiting.set(node, 0);
    nodes.push(node);
  }
  return { nodes: nodes.reverse(), waiting };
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
function checkRunnable(node: Node): void {
  if (node.isSpent) {
    fail('AUTOGRAD', 'an earlier backward pass freed this part of the graph; give that pass { retainGraph: true }');
  }
  node.checkSaved();
}

class Run {
  readonly #totals = new Map<Source, Tensor>();

  constructor(
    readonly pass: Pass,
    readonly waiting: Map<Source, number>,
  ) {}

  add(edge: Edge, gradient: Tensor): void {
    const local = transferred(gradient, edge.device);
    const part = sameNumbers(local.sizes, edge.shape) ? local : sumTo(local, edge.shape, edge.dtype);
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
    if (!(source instanceof Node)) this.#drop(source);
  }

  step(node: Node): void {
    const wants = node.edges.map((edge) => (edge && this.waiting.has(edge.source) ? edge : undefined));
    const gradient = this.#totals.get(node);
    if (gradient !== undefined) {
      operation('backward', () => {
        const gradients = node.rule(gradient, node.openSaved(), wants);
        // Before the sums below allocate.
        if (!this.pass.retainGraph) node.freeSaved();
        wants.forEach((edge, index) => {
          const part = gradients[index];
          if (edge && part) this.add(edge, part);
        });
      });
      this.#drop(node);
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

let running: Pass | undefined;

/** For a rule: `Pass.spansRanks` of the pass that called it. */
export function passSpansRanks(): boolean {
  return running?.spansRanks ?? false;
}

/** Carries a gradient from the root back to the targets. It knows no particular op. */
export function runBackward(pass: Pass): void {
  const { nodes, waiting } = plan(pass);
  const inNode = (node: Node, body: () => void): void => renamed(`backward of ${node.name}`, body);
  for (const node of nodes) inNode(node, () => checkRunnable(node));
  pass.begin?.(deliveryOrder(pass, nodes));
  const run = new Run(pass, waiting);
  const runAll = (): void => {
    run.add(pass.root, pass.gradient);
    run.finishIfComplete(pass.root.source);
    for (const node of nodes) inNode(node, () => run.step(node));
  };
  const outer = running;
  running = pass;
  try {
    withRecording(false, () => withAutocast(undefined, runAll));
  } finally {
    running = outer;
    run.dropAll();
  }
}
