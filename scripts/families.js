// The C++ half of each kernel family's description: `npm run families` writes it to native/core/families.h.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from './commands.js';

/** @import { FamilyDescription, OperandDescription, Operands, Scalars } from '../src/launch/description.js' */

export const FAMILIES_HEADER = join(root, 'native/core/families.h');

const capitalised = (/** @type {string} */ name) => name.charAt(0).toUpperCase() + name.slice(1);

/** @type {(scalars: Scalars, path: string) => string[]} */
function scalarReads(scalars, path) {
  return Object.entries(scalars).flatMap(([name, scalar]) => {
    const field = `${path}.${name}`;
    if (typeof scalar === 'string') return `${field} = reader.${scalar}Scalar();`;
    if ('each' in scalar) {
      const reads = scalarReads(/** @type {Scalars} */ (scalar.each), 'entry').map((line) => `  ${line}`);
      return [
        `${field}.count = reader.lengthScalar(${field}.kCapacity);`,
        `for (auto& entry : ${field}) {`,
        ...reads,
        '}',
      ];
    }
    if (!Array.isArray(scalar)) return scalarReads(/** @type {Scalars} */ (scalar), field);
    const members = scalar.map((choice) => `decltype(${field})::${capitalised(choice)}`);
    return `${field} = reader.choice({${members.join(', ')}});`;
  });
}

/** @type {(operand: OperandDescription) => string} */
function formOf({ access, optional, strided, orNumber }) {
  const flags = Object.entries({ isWritten: access !== 'read', isOptional: optional, isStrided: strided, orNumber });
  return `{${flags.flatMap(([name, isSet]) => (isSet ? `.${name} = true` : [])).join(', ')}}`;
}

/** @type {(operands: Operands, path: string) => string[]} */
function operandReads(operands, path) {
  return Object.entries(operands).flatMap(([name, operand]) => {
    if (!('each' in operand)) return `reader.operand(${path}.${name}, ${formOf(operand)});`;
    const reads = operandReads(operand.each, 'entry').map((line) => `  ${line}`);
    return [
      `${path}.${name}.resize(reader.lengthScalar(INT32_MAX));`,
      `for (auto& entry : ${path}.${name}) {`,
      ...reads,
      '}',
    ];
  });
}

/** @type {(operands: Operands) => string[]} */
function operandFields(operands) {
  return Object.entries(operands).flatMap(([name, operand]) => {
    if (!('each' in operand)) return `LaunchOperand ${name};`;
    const entry = `${capitalised(name)}Entry`;
    return [`struct ${entry} { ${operandFields(operand.each).join(' ')} };`, `std::vector<${entry}> ${name};`];
  });
}

const block = (/** @type {string[]} */ lines) => lines.map((line) => `  ${line}\n`).join('');

/** @type {(name: string, description: FamilyDescription) => string} */
function section(name, { scalars, operands }) {
  const type = capitalised(name);
  const reads = [...scalarReads(scalars, 'params'), ...operandReads(operands, 'operands')];
  return `struct ${type}Operands {
${block(operandFields(operands))}};

template <class Reader>
void decode(Reader& reader, [[maybe_unused]] ${type}Params& params, ${type}Operands& operands) {
${block(reads)}}
`;
}

/** Needs a built dist/. */
export async function familiesHeader() {
  const built = await import(pathToFileURL(join(root, 'dist/launch/families.js')).href);
  /** @type {[string, FamilyDescription][]} */
  const families = Object.entries(built.families);
  const includes = [...new Set(families.map(([, { header }]) => `#include "core/families/${header}.h"`))].sort();
  return `// Generated from src/launch/families.ts by \`npm run families\`. Do not edit.
// clang-format off
#pragma once

#include <vector>

${includes.join('\n')}
#include "core/launch_operand.h"

// X(kernel function, prefix of its types), in the order of the families' numbers.
#define HC_FAMILIES(X) \\
${families.map(([name]) => `  X(${name}, ${capitalised(name)})`).join(' \\\n')}

namespace halfcore {

${families.map(([name, description]) => section(name, description)).join('\n')}
}  // namespace halfcore
`;
}
