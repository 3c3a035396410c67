// Numbers in their units, and round ones for an axis.

/** @type {Record<Unit, [factor: number, symbol: string][]>} */
const unitMultiples = {
  none: [[1, ""]],
  bytes: ["B", "KiB", "MiB", "GiB", "TiB"].map((symbol, power) => [1024 ** power, symbol]),
  seconds: [
    [1e-9, "ns"],
    [1e-6, "µs"],
    [1e-3, "ms"],
    [1, "s"],
    [60, "min"],
    [3600, "h"],
  ],
  bytesPerSecond: [
    [1e6, "MB/s"],
    [1e9, "GB/s"],
  ],
  celsius: [[1, "°C"]],
  watts: [[1, "W"]],
  hertz: [[1e6, "MHz"]],
  ratio: [[0.01, "%"]],
  flops: [
    [1e9, "GFLOP/s"],
    [1e12, "TFLOP/s"],
  ],
  operations: [
    [1e9, "GOP/s"],
    [1e12, "TOP/s"],
  ],
};

/** @param {number} magnitude @param {Unit} unit */
function multipleFor(magnitude, unit) {
  const least = (/** @type {number} */ factor) => (unit === "seconds" && factor > 1 ? 3 * factor : factor);
  return unitMultiples[unit].filter(([factor]) => Math.abs(magnitude) >= least(factor)).pop() ?? unitMultiples[unit][0];
}

/** @param {number} value @param {Unit} unit */
function formatValue(value, unit, digits = 3) {
  const [factor, symbol] = multipleFor(value, unit);
  const scaled = value / factor;
  const number = Math.abs(scaled) >= 10 ** digits ? Math.round(scaled) : Number(scaled.toPrecision(digits));
  return value === 0 && unit === "seconds" ? "0 s" : `${number}${unit === "ratio" ? "" : " "}${symbol}`.trim();
}

/** @param {number} position @param {Axis} axis */
function formatPosition(position, axis) {
  return axis.names?.[position]?.replace("T", " ").replace("Z", "") ?? formatValue(position, axis.unit, 5);
}

/**
 * About so many round values in the interval, and the axis's title with their unit.
 * @param {Axis} axis @param {Interval} interval @param {number} count
 * @returns {{ title: string, symbol: string, ticks: [value: number, text: string][] }}
 */
function ticksOf(axis, [start, end], count) {
  /** @type {[number, string][]} */
  const ticks = [];
  if (axis.isLogarithmic) {
    const step = Math.max(Math.ceil(Math.log2(end / start) / count), 1);
    for (let power = Math.ceil(Math.log2(start)); 2 ** power <= end; power += step) {
      ticks.push([2 ** power, formatValue(2 ** power, axis.unit)]);
    }
    return { title: axis.title, symbol: "", ticks };
  }
  const [factor, symbol] = multipleFor(Math.max(Math.abs(start), Math.abs(end)), axis.unit);
  const rough = Math.max((end - start) / factor / Math.max(count, 1), axis.unit === "none" ? 1 : 0);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((multiple) => multiple * decade >= rough) ?? 10);
  for (
    let index = Math.ceil(start / factor / step - 1e-9);
    index * step * factor <= end + (end - start) * 1e-9;
    index++
  ) {
    const value = Number((index * step).toPrecision(12));
    const name = axis.names?.[value]?.slice(5, 16).replace("T", " ");
    ticks.push([value * factor, name ?? (Math.abs(value) >= 1e6 ? `${value / 1e6}M` : `${value}`)]);
  }
  return { title: symbol ? `${axis.title} (${symbol})` : axis.title, symbol, ticks };
}

/** @param {number[]} values */
function sumOf(values) {
  return values.reduce((sum, value) => sum + value, 0);
}

/** @param {number[]} values */
function mostOf(values) {
  return values.reduce((most, value) => Math.max(most, value), -Infinity);
}

/** @param {number[]} values */
function leastOf(values) {
  return -mostOf(values.map((value) => -value));
}
