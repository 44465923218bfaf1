// What the search space says about each parameter's axis.

import { numberScale, categoryScale } from "tunery/charts/scale.js";
import { formatValue } from "tunery/format.js";

/** The parts of the space that can give the parameter at `path` its value. */
function partsAt(space, path) {
  const inner = (entries) =>
    entries.flatMap(([key, part]) => {
      if (path === String(key)) return partsAt(part, "");
      return path.startsWith(`${key}/`) ? partsAt(part, path.slice(`${key}/`.length)) : [];
    });
  if (space.type === "choice") return space.options.flatMap((option) => partsAt(option, path));
  if (space.type === "map") return inner(space.entries);
  if (space.type === "list") return inner([...space.items.entries()]);
  return path === "" ? [space] : [];
}

/** Up to this many fixed numbers read best evenly spaced, as `16, 32, 64, 128` do. */
const MOST_LISTED_NUMBERS = 12;

export function parameterScale(model, column) {
  const parts = partsAt(model.space, column.name);
  const values = model.trials.map(column.of).filter((value) => value !== undefined);
  const listed = parts.filter((part) => part.type === "constant").map((part) => part.value);
  if (values.some((value) => typeof value !== "number")) {
    return categoryScale(values, listed.map(formatValue));
  }
  const few = new Set(values).size <= MOST_LISTED_NUMBERS;
  if (few && listed.length > 0 && listed.length === parts.length) return categoryScale(values);
  const bounds = parts.flatMap((part) => (part.low === undefined ? [] : [part.low, part.high]));
  return numberScale([...bounds, ...values], {
    log: parts.some((part) => part.log),
    whole: values.every(Number.isInteger),
    tight: bounds.length > 0,
  });
}
