// The page's options, as the user typed them.

import type { Settings } from "./messages.js";

const words = (text: string): string[] => text.split(/[\s,;]+/).filter(Boolean);

function numbers(text: string, label: string): number[] {
  const values = words(text).map(Number);
  if (!values.every(Number.isFinite) || values.length === 2 || values.length > 3) {
    throw new Error(`The ${label} needs one number, or one for each of red, green and blue, not '${text}'.`);
  }
  return values;
}

function shape(text: string): number[] {
  if (!/^\d{1,9}([x×]\d{1,9}){0,7}$/i.test(text))
    throw new Error(`A shape looks like 1x3x224x224, not '${text}'.`);
  return text.split(/[x×]/i).map(Number);
}

/** `typed` gives the text of a field. */
export function readSettings(typed: (field: keyof Settings) => string): Settings {
  return {
    threads: Number(typed("threads")),
    seconds: typed("seconds") === "" ? undefined : Number(typed("seconds")),
    shapes: words(typed("shapes")).map(shape),
    mean: numbers(typed("mean"), "mean"),
    std: numbers(typed("std"), "standard deviation"),
  };
}
