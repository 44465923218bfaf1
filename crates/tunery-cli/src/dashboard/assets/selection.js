// Which trials the user has singled out. Every view adds conditions, and every view shows them.

import { formatValue } from "tunery/format.js";

const COMPARISONS = {
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "=": (a, b) => a === b,
};

export class Selection {
  /** By key: `{ label, test }`, and whatever else the view that set it needs to draw it. */
  conditions = new Map();
  /** Rises with every change. */
  revision = 0;

  constructor(onchange) {
    this.onchange = onchange;
  }

  /** Without a condition, removes the one under `key`. */
  set(key, condition) {
    if (condition) this.conditions.set(key, condition);
    else if (!this.conditions.delete(key)) return;
    this.revision += 1;
    this.onchange();
  }

  clear() {
    for (const key of [...this.conditions.keys()]) this.set(key, null);
  }

  includes(trial) {
    for (const { test } of this.conditions.values()) {
      if (!test(trial)) return false;
    }
    return true;
  }

  /** Keeps the trials whose value in `column` lies in a part of `scale`, given from 0 to 1. */
  brush(column, scale, from, to) {
    const range = scale.between(from, to);
    const test = (trial) => range.includes(column.of(trial));
    this.set(column.key, { label: `${column.name}: ${range.label}`, test, range });
  }
}

/** A test for text such as `lr<0.01 adam`: all of its terms must hold. */
export function parseQuery(query, columns) {
  const terms = query
    .replace(/\s*(<=|>=|!=|<|>|=)\s*/g, "$1")
    .split(/\s+/)
    .filter(Boolean);
  const tests = terms.map((term) => comparison(term, columns) ?? mention(term.toLowerCase()));
  return (trial) => tests.every((test) => test(trial));
}

function comparison(term, columns) {
  const [, name, operator, operand] = term.match(/^(.+?)(<=|>=|!=|<|>|=)(.+)$/) ?? [];
  const column =
    columns.find((it) => it.name === name) ?? columns.find((it) => it.name.endsWith(`/${name}`));
  if (!column) return null;
  const compare = COMPARISONS[operator];
  const number = Number(operand);
  return (trial) => {
    const value = column.of(trial);
    if (typeof value === "number" && !Number.isNaN(number)) return compare(value, number);
    const text = formatValue(value).toLowerCase();
    return (operator === "=" || operator === "!=") && compare(text, operand.toLowerCase());
  };
}

function mention(word) {
  return (trial) => {
    const values = Object.values(trial.parameters).map(formatValue);
    const texts = [
      trial.id,
      trial.name,
      trial.outcome,
      trial.status,
      trial.reason ?? "",
      ...values,
    ];
    return texts.some((text) => text.toLowerCase().includes(word));
  };
}
