// A batch norm of enough rows that a whole H100 merges its partial sums in two levels. The facts are its sums.
import * as hc from 'halfcore';
import { section } from './section.js';

const [rows, channels] = [5000, 136];
hc.manualSeed(0);
const draw = () => hc.tensor(hc.randn([rows, channels], { device: 'cpu' }).data(), { shape: [rows, channels] });
const [x, gradient] = [draw().to('float16'), draw().to('float16')];
x.requiresGrad = true;
const [weight, bias] = [hc.nn.parameter(hc.ones([channels])), hc.nn.parameter(hc.zeros([channels]))];
const [runningMean, runningVar] = [hc.zeros([channels]), hc.zeros([channels])];

const facts = { rows, channels, x: [...x.data()], gradient: [...gradient.data()] };
const work = () => {
  hc.batchNorm(x, { weight, bias, runningMean, runningVar, training: true, momentum: 1 }).backward(gradient);
  const sums = { runningMean, runningVar, weight: weight.grad, bias: bias.grad };
  facts.sums = Object.fromEntries(Object.entries(sums).map(([name, vector]) => [name, [...vector.data()]]));
};
section('norm', work, facts);
